import fcntl
import json
from pathlib import Path

from pipeline.config.schema import Config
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


def test_a_file_system_without_locks_is_warned_of_whatever_its_error_number(monkeypatch, caplog):
    def flock(*_):
        raise OSError(524, "Unknown error 524")

    monkeypatch.setattr(fcntl, "flock", flock)
    with RunFolder(Path("run")).locked():
        assert "without locks" in caplog.text


def test_of_a_package_that_is_on_the_path_twice_the_first_is_recorded(monkeypatch):
    write_atomically(Path("first/numpy-9.9.dist-info/METADATA"), b"Name: numpy\nVersion: 9.9\n", durable=False)
    monkeypatch.syspath_prepend(Path("first").absolute())
    folder = RunFolder(Path("run"))
    folder.begin(Config(), resuming=False)
    assert json.loads(folder.versions.read_text())["numpy"] == "9.9"
