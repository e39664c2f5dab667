from pathlib import Path

from pipeline.files import write_atomically
from pipeline.runs.folder import RunFolder, checkpoint_name


def test_a_run_would_resume_from_just_the_checkpoints_that_its_folder_lists():
    folder, inside = RunFolder(Path("run")), Path("run/checkpoints")
    listed = [inside / checkpoint_name(8), inside / checkpoint_name(16, "own")]
    others = [inside / checkpoint_name(8, "own"), folder.best_checkpoint, Path("run", checkpoint_name(24))]
    for path in listed + others:
        write_atomically(path, b"", durable=False)
    assert [path for path in listed + others if folder.would_resume_from(path)] == listed
    assert set(folder.checkpoints_by_steps().values()) == {path.absolute() for path in listed}
