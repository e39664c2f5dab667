"""The other tests' forked processes look like new interpreters."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.forking import linux
from tests.support.forking.popen import cold_starts, forked_scripts
from tests.support.running import forked_python

DESCRIBE = """
import json, os, signal, sys
from pathlib import Path

print(json.dumps({
    "name": __name__,
    "argv": sys.argv,
    "path": sys.path,
    "cwd": os.getcwd(),
    "cmdline": Path("/proc/self/cmdline").read_text(),
    "environ": Path("/proc/self/environ").read_text(),
    "variable": os.environ["COLOUR"],
    "parent": os.getppid(),
    "leads its group": os.getpgrp() == os.getpid(),
    "leads its session": os.getsid(0) == os.getpid(),
    "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
    "handlers": [str(signal.getsignal(number)) for number in sorted(signal.valid_signals())],
    "passed": os.pread(int(sys.argv[1]), 10, 0).decode(),
    "input": input(),
}))
"""


@pytest.fixture(autouse=True)
def needs_forks(request):
    if request.config.option.cold or not linux.can_set_proc_entries():
        pytest.skip("nothing is forked")


@pytest.mark.parametrize(
    ("program", "options"),
    [
        (["-c", DESCRIBE], {}),
        (["-m", "describe"], {"start_new_session": True}),
        (["-P", "describe.py"], {"process_group": 0}),
    ],
    ids=["code", "module", "script"],
)
def test_a_fork_inherits_what_a_new_interpreter_would(program, options):
    Path("describe.py").write_text(DESCRIBE)
    variables = {**os.environ, "COLOUR": "blue", "PYTHONPATH": "somewhere"}

    def describe(starts):
        with starts():
            argv = [sys.executable, *program, str(file.fileno())]
            printed = subprocess.check_output(argv, input=b"keys", env=variables, pass_fds=[file.fileno()], **options)
        return json.loads(printed)

    with Path("describe.py").open() as file:
        assert describe(forked_scripts) == describe(cold_starts)


@pytest.mark.parametrize(
    ("code", "status", "last_words"),
    [
        ("import atexit, sys; atexit.register(print, 'bye', file=sys.stderr)", 0, "bye"),
        ("raise SystemExit(3)", 3, ""),
        ("raise SystemExit('refused')", 1, "refused"),
        ("1 / 0", 1, "ZeroDivisionError: division by zero"),
        ("import signal; signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM, ""),
    ],
)
def test_a_fork_ends_as_an_interpreter_does(code, status, last_words):
    done = forked_python("-c", code)
    assert (done.returncode, done.stderr.strip().rpartition("\n")[2]) == (status, last_words)


def test_forks_find_torch_loaded_and_do_not_share_their_random_numbers():
    code = "import numpy, random, sys; print(random.random(), numpy.random.rand(), sys.modules['torch'].rand(1).item())"
    first, second = (forked_python("-c", code).stdout.split() for _ in range(2))
    assert len({*first, *second}) == 6
