import os

from tests.support.running import episodes_of, metrics_of, train_inline
from tests.support.toys import Paid

LATIN = os.fsdecode(b"caf\xe9")  # as a file's name comes from os.listdir


def test_text_that_is_not_utf_8_is_logged_with_escapes():
    info = {"level": LATIN, "raw": b"caf\xe9", LATIN: 1.0, b"th\xe9": 2.0}
    result = train_inline(lambda: Paid(info=info), "env.log_keys=[level,raw]", "total_steps=32")
    assert {(row["level"], row["raw"]) for row in episodes_of(result.run_dir)} == {(r"caf\udce9", r"b'caf\xe9'")}
    assert any(r"info/caf\udce9" in row for row in metrics_of(result.run_dir))
