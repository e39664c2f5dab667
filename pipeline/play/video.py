"""Writing images to a video as they come. The file gets its name only once it is whole."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from pipeline.errors import ConfigError
from pipeline.files import is_out_of_room, partial_path
from pipeline.imports import require_extra

_TRANSPARENT = 255  # the one index that a GIF's palettes leave free
_SHORTEST_GIF_FRAME = 2  # hundredths of a second; browsers play shorter ones slowly


class Mp4:
    """Writes an MP4 in H.264 with 4:2:0 colour, which every browser plays."""

    def __init__(self, file: BinaryIO) -> None:
        import av

        # FFmpeg opens the file by name, since a Ctrl-C that lands in its callback to a Python file would be lost.
        self._av = av
        self._container = av.open(f"file:{file.name}", "w", format="mp4")
        self._stream: Any = None

    def show(self, image: Image.Image, fps: float) -> None:
        if self._stream is None:
            rate = Fraction(fps).limit_denominator(1001)
            self._stream = self._container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
            self._stream.width = image.width
            self._stream.height = image.height
            self._stream.pix_fmt = "yuv420p"
        self._container.mux(self._stream.encode(self._av.VideoFrame.from_image(image)))

    def close(self) -> None:
        with self._container:
            if self._stream is not None:
                self._container.mux(self._stream.encode())


class Gif:
    """Writes a GIF frame by frame. Pillow's `save` would hold every frame in memory until the end.

    Each frame has only the pixels that changed, with a palette of their own.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._last: np.ndarray | None = None
        # The time that has been shown, and the part of it that is in the file, in hundredths of a second.
        self._due = 0.0
        self._written = 0
        self._skipped: Image.Image | None = None

    def show(self, image: Image.Image, fps: float) -> None:
        self._due += 100 / fps
        self._skipped = image
        length = round(self._due) - self._written
        if length >= _SHORTEST_GIF_FRAME:
            self._write(image, length)

    def close(self) -> None:
        if self._skipped:  # the last image tells how the episode ended
            self._write(self._skipped, _SHORTEST_GIF_FRAME)
        self._file.write(b";")

    def _write(self, image: Image.Image, length: int) -> None:
        pixels = np.asarray(image)
        changed = np.ones(pixels.shape[:2], bool) if self._last is None else (pixels != self._last).any(axis=2)
        changed[0, 0] = True  # a palette needs a colour
        palette = Image.fromarray(pixels[changed][None]).quantize(_TRANSPARENT, Image.Quantize.MAXCOVERAGE)
        indices = np.full(changed.shape, _TRANSPARENT, np.uint8)
        indices[changed] = np.asarray(palette)[0]
        frame = Image.fromarray(indices)
        frame.putpalette(bytes(palette.getpalette() or ()).ljust(3 * 256, b"\0"))
        if self._last is None:
            self._file.writelines(GifImagePlugin.getheader(frame.copy(), info={"loop": 0})[0])
        settings = {"duration": 10 * length, "transparency": _TRANSPARENT, "disposal": 1, "include_color_table": True}
        self._file.writelines(GifImagePlugin.getdata(frame, (0, 0), **settings))
        self._last = pixels
        self._written = self._written + length
        self._skipped = None


_FORMATS: dict[str, type[Mp4 | Gif]] = {".mp4": Mp4, ".gif": Gif}


class Video:
    """A video whose file is created with the first image, since a renderer that cannot start may kill the process."""

    def __init__(self, path: Path, kind: type[Mp4 | Gif], owner: ExitStack) -> None:
        self._path = path
        self._kind = kind
        self._owner = owner
        self._writer: Mp4 | Gif | None = None

    def show(self, image: Image.Image, fps: float) -> None:
        if self._writer is None:
            self._writer = self._kind(self._owner.enter_context(self._path.open("wb")))
            self._owner.callback(self._writer.close)
        self._writer.show(image, fps)


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    """Yield a video that replaces `path` at the end. After an error or an interruption, `path` is as it was."""
    kind = _FORMATS.get(path.suffix.lower())
    if kind is None:
        raise ConfigError(f"--video {path} has no known format. End its name in {' or '.join(_FORMATS)}.")
    partial = partial_path(path)
    try:
        if path.is_dir():
            raise ConfigError(f"--video {path} is a folder. Name a file.")
        partial.touch()
        partial.unlink()
    except OSError as error:
        raise ConfigError(f"--video {path} cannot be written ({error.strerror}). Check its folder.") from None
    if kind is Mp4:
        require_extra("video", "av", "An MP4")
    try:
        with ExitStack() as stack:
            yield Video(partial, kind, stack)
        partial.replace(path)
    except OSError as error:
        if not is_out_of_room(error):
            raise  # it is the environment's error, and not the video's
        raise ConfigError(f"--video {path} does not fit ({error.strerror}). Make room, or lower --max-steps.") from None
    finally:
        partial.unlink(missing_ok=True)
