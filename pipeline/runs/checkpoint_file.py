"""Reading a checkpoint's file and checking that it is sound, which needs no torch."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import SafetensorError, deserialize

from pipeline.errors import ConfigError
from pipeline.files import UnreadableFile, require_readable_format

CHECKPOINT_FORMAT = 4  # the newest that can be read
FIELDS = "fields"  # the tensor that holds a JSON which is too large for the header
_LARGEST_HEADER = 100_000_000  # bytes; safetensors' own limit
_LENGTH_BYTES = 8  # a safetensors file starts with the length of its header


class DamagedCheckpoint(ConfigError):
    """A file that cannot be read as a checkpoint."""

    @property
    def problem(self) -> str:
        return str(self).removesuffix(". Use another one.")


def tensors_sha256(contents: Iterable[tuple[str, bytes]]) -> str:
    """Return the hash of tensors, which are given as their names and bytes, in the order of the names."""
    digest = hashlib.sha256()
    for name, content in contents:
        digest.update(name.encode())
        digest.update(content)
    return digest.hexdigest()


def checksum(header: str, tensors_hash: str) -> str:
    return hashlib.sha256((header + tensors_hash).encode()).hexdigest()


def read_checkpoint_file(path: Path) -> tuple[dict[str, Any], bytes]:
    """Return a checkpoint's JSON, and the whole content of its file.

    Raise `DamagedCheckpoint` if the content is not sound, and `UnreadableFile` if it cannot be had.
    """
    with _failures_named(path):
        return _read(path)


def peek_at_fields(path: Path) -> dict[str, Any]:
    """Return a checkpoint's JSON without checking it, and if possible without reading the tensors."""
    with _failures_named(path):
        with path.open("rb") as file:
            fields = json.loads(_read_metadata(file)["pipeline"])
        return fields if "progress" in fields else _read(path)[0]


@contextmanager
def _failures_named(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadableFile.because(path, error) from None
    except ConfigError:
        raise
    except (SafetensorError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise DamagedCheckpoint(f"{path} is damaged or is not a checkpoint ({error}). Use another one.") from None


def _read(path: Path) -> tuple[dict[str, Any], bytes]:
    # Python reads the file, since safetensors hides why a read failed, and opens only paths that are UTF-8.
    with path.open("rb") as file:
        metadata = _read_metadata(file)
        fields = json.loads(metadata["pipeline"])
        file.seek(0)
        content = file.read()
    if fields["format"] > CHECKPOINT_FORMAT and _format_is_damaged(fields["format"], metadata, content):
        raise ValueError("its format does not match its checksum")
    require_readable_format(path, fields["format"], CHECKPOINT_FORMAT)
    tensors = _tensors_in(content)
    if checksum(metadata["pipeline"], tensors_sha256(sorted(tensors.items()))) != metadata.get("sha256"):
        raise ValueError("it does not match its checksum")
    if FIELDS in tensors:
        fields = json.loads(tensors[FIELDS])
    return fields, content


def _read_metadata(file: BinaryIO) -> dict[str, str]:
    length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
    if not 0 < length <= _LARGEST_HEADER:
        raise ValueError("it is not a safetensors file")
    metadata = json.loads(file.read(length)).get("__metadata__") or {}
    if "pipeline" not in metadata:
        raise ValueError("its metadata lacks `pipeline`, where a run stores its settings and spaces")
    return metadata


def _tensors_in(content: bytes) -> dict[str, bytes]:
    return {name: tensor["data"] for name, tensor in deserialize(content)}


def _format_is_damaged(version: int, metadata: dict[str, str], content: bytes) -> bool:
    """Return whether the checksum is that of a known format. A mismatch alone proves nothing about a newer one."""
    try:
        tensors_hash = tensors_sha256(sorted(_tensors_in(content).items()))
    except SafetensorError:
        return False
    headers = (
        metadata["pipeline"].replace(f'"format": {version}', f'"format": {known}', 1)
        for known in range(1, CHECKPOINT_FORMAT + 1)
    )
    return any(checksum(header, tensors_hash) == metadata.get("sha256") for header in headers)
