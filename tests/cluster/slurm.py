"""A real Slurm cluster of one node, on loopback, with files of its own."""

import ipaddress
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.running import DEADLINE_SECONDS, environ

_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
_HOST = socket.gethostname().partition(".")[0]
_CONFIGURATION = """
ClusterName=tests
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge.socket
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MessageTimeout=30
KillWait=60
ReturnToService=2
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=gentle Nodes=ALL PriorityTier=1 GraceTime=600
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def obstacle():
    """Why no cluster can run here, if none can."""
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=_PATH):
            return f"needs {program}, from Debian's munge, slurmctld, slurmd and slurm-client"
    if os.geteuid() != 0:
        return "slurmd needs root"
    if len(os.sched_getaffinity(0)) < 2:
        return "the node needs two CPUs"
    try:
        private = ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback
    except OSError:
        private = False
    return None if private else "Slurm listens on the host name's address, which is not a loopback one"


class Cluster:
    def __init__(self, home):
        self.home = home
        inherited = {name: value for name, value in environ().items() if not name.startswith(("SLURM", "SBATCH"))}
        self.environ = {**inherited, "PATH": _PATH, "SLURM_CONF": str(home / "slurm.conf")}

    def call(self, *argv, check=True):
        done = subprocess.run(
            [*map(str, argv)], env=self.environ, capture_output=True, text=True, timeout=DEADLINE_SECONDS
        )
        assert done.returncode == 0 or not check, f"{argv}: {done.stderr}"
        return done.stdout.strip()

    def submit(self, *arguments):
        return self.call("sbatch", "--parsable", *arguments)

    def states(self, job):
        """One for each task of an array."""
        return self.call("squeue", "-h", "--array", "--states=all", "-j", job, "-o", "%T").split()

    def restarts(self, job):
        return int(self.call("squeue", "-h", "--states=all", "-j", job, "-O", "RestartCnt"))

    def until(self, condition):
        """Waits, and meanwhile spares requeued jobs the two minutes for which Slurm holds them back."""
        deadline, seen = time.monotonic() + DEADLINE_SECONDS, {}
        while not (value := condition()):
            assert time.monotonic() < deadline, self._report()
            lines = self.call("squeue", "-h", "--array", "-o", "%i %T %r").splitlines()
            held = [line.split()[0] for line in lines if line.endswith(" PENDING BeginTime")]
            seen = {job: seen.get(job, int(time.time())) for job in held}
            for job, second in seen.items():
                if int(time.time() - 0.1) > second:  # slurmd fails a job that starts in the second in which it ended
                    self.call("scontrol", "update", f"jobid={job}", "StartTime=now", check=False)
            time.sleep(0.2)
        return value

    def finish(self, job):
        self.until(lambda: set(self.states(job)) <= {"COMPLETED", "FAILED", "CANCELLED"})
        assert set(self.states(job)) == {"COMPLETED"}, self._report()

    def clear(self):
        self.call("scancel", "--user=root")
        self.until(lambda: not self.call("squeue", "-h"))

    def _report(self):
        logs = [*self.home.glob("*.log"), *Path().rglob("*.out"), *Path().rglob("*.err")]
        tails = [f"--- {path}\n{path.read_text()[-3000:]}" for path in logs]
        return "\n".join([self.call("scontrol", "show", "job", check=False), *tails])


@contextmanager
def running_cluster():
    with ExitStack() as stack:
        # Not pytest's folder: a socket's path must be short, and munged insists that everyone can reach it.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        home.chmod(0o755)
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(secrets.token_bytes(128))
        (home / "slurm.conf").write_text(_CONFIGURATION.format(host=_HOST, home=home, ports=_free_ports(2)))
        for name in ("state", "spool"):
            (home / name).mkdir()
        cluster = Cluster(home)
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        stack.enter_context(_daemon(cluster, "munged", "--foreground", f"--socket={home}/munge.socket", *files))
        _await(lambda: (home / "munge.pid").exists(), home)
        stack.enter_context(_daemon(cluster, "slurmctld", "-D"))
        _await(lambda: "UP" in cluster.call("scontrol", "ping", check=False), home)
        stack.enter_context(_daemon(cluster, "slurmd", "-D"))
        _await(lambda: cluster.call("sinfo", "-h", "-p", "usual", "-o", "%t", check=False) == "idle", home)
        stack.callback(cluster.clear)
        yield cluster


def _await(condition, home):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "\n".join(path.read_text() for path in home.glob("*.log"))
        time.sleep(0.1)


@contextmanager
def _daemon(cluster, program, *arguments):
    argv = [shutil.which(program, path=_PATH), *arguments]
    with (
        (cluster.home / f"{program}.log").open("w") as log,
        subprocess.Popen(
            argv, cwd=cluster.home, env=cluster.environ, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
