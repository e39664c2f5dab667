"""Writing pictures to a video as they come. The file gets its name only once it is whole."""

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
    """H.264 in 4:2:0, which every browser plays."""

    def __init__(self, file: BinaryIO) -> None:
        import av

        # By name: a Ctrl-C that lands in a callback from FFmpeg to a Python file would be lost.
        self._av, self._container = av, av.open(f"file:{file.name}", "w", format="mp4")
        self._stream: Any = None

    def show(self, picture: Image.Image, fps: float) -> None:
        if self._stream is None:
            rate = Fraction(fps).limit_denominator(1001)
            self._stream = self._container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
            self._stream.width, self._stream.height, self._stream.pix_fmt = *picture.size, "yuv420p"
        self._container.mux(self._stream.encode(self._av.VideoFrame.from_image(picture)))

    def close(self) -> None:
        with self._container:
            if self._stream is not None:
                self._container.mux(self._stream.encode())


class Gif:
    """Pillow's `save` holds every frame until the end, so its frames are written one by one here.

    Each has only the pixels that changed, with a palette of their own.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._last: np.ndarray | None = None
        self._due, self._written = 0.0, 0  # the clock, in hundredths of a second
        self._skipped: Image.Image | None = None

    def show(self, picture: Image.Image, fps: float) -> None:
        self._due += 100 / fps
        self._skipped = picture
        if (length := round(self._due) - self._written) >= _SHORTEST_GIF_FRAME:
            self._write(picture, length)

    def close(self) -> None:
        if self._skipped:  # the last picture tells how the episode ended
            self._write(self._skipped, _SHORTEST_GIF_FRAME)
        self._file.write(b";")

    def _write(self, picture: Image.Image, length: int) -> None:
        pixels = np.asarray(picture)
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
        self._last, self._written, self._skipped = pixels, self._written + length, None


_FORMATS: dict[str, type[Mp4 | Gif]] = {".mp4": Mp4, ".gif": Gif}


class Video:
    """Its file is made with the first picture, since a renderer that cannot start may kill the process."""

    def __init__(self, path: Path, kind: type[Mp4 | Gif], owner: ExitStack) -> None:
        self._path, self._kind, self._owner = path, kind, owner
        self._writer: Mp4 | Gif | None = None

    def show(self, picture: Image.Image, fps: float) -> None:
        if self._writer is None:
            self._writer = self._kind(self._owner.enter_context(self._path.open("wb")))
            self._owner.callback(self._writer.close)
        self._writer.show(picture, fps)


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    """After an error or an interruption, `path` is as it was."""
    if (kind := _FORMATS.get(path.suffix.lower())) is None:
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
            raise  # the environment's own
        raise ConfigError(f"--video {path} does not fit ({error.strerror}). Make room, or lower --max-steps.") from None
    finally:
        partial.unlink(missing_ok=True)
