import shlex
import signal

import pytest

from pipeline.callbacks import BaseCallback
from tests.support.running import command, summary_of


class CtrlC(BaseCallback):
    def _on_step(self):
        signal.raise_signal(signal.SIGINT)
        return True


@pytest.mark.parametrize(("flags", "key"), [([], "hydra.run.dir"), (["-m", "seed=0,1"], "hydra.sweep.dir")])
def test_ctrl_c_names_the_folder_that_the_same_command_needs_to_resume(tmp_path, flags, key):
    interrupt = "+callbacks.interrupt={id: tests.cli.test_interrupt.CtrlC}"
    done = command("train", *flags, "topology.inline=true", interrupt, cwd=tmp_path)
    assert done.returncode == 130
    (folder,) = shlex.split(done.stdout.partition(f"give the same command again, with {key}=")[2])
    (summary,) = (tmp_path / folder).rglob("summary.json")
    assert summary_of(summary.parent)["status"] == "interrupted"
