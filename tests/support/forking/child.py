"""What a forked process does in place of the interpreter's start."""

import atexit
import fcntl
import importlib
import io
import os
import resource
import runpy
import signal
import sys
import tempfile
import threading
import types
from pathlib import Path
from typing import NoReturn

from tests.support.forking.request import Program, Request

_FLUSH_FAILED = 120  # the interpreter's own status for it
_SITE_PATH = sys.path[1:]  # without the server's working folder


def inherit(request: Request, descriptors: list[int]) -> None:
    """Take over the caller's descriptors, environment, folder and limits."""
    _renumber(descriptors, request.descriptors)
    os.environ.clear()
    os.environ.update(request.environment)
    os.chdir(request.cwd)
    os.sched_setaffinity(0, request.cpus)
    for limit, values in request.limits.items():
        resource.setrlimit(limit, values)


def run_program(request: Request) -> NoReturn:
    """Run the program as `__main__`, and exit as the interpreter would, but without unloading the modules."""
    program = request.program
    _open_streams(unbuffered="-u" in program.flags or bool(os.environ.get("PYTHONUNBUFFERED")))
    _set_search_path(program)
    _reseed()
    tempfile.tempdir = None
    sys.orig_argv = request.argv
    try:
        _set_signals(request)
        _run_as_main(program)
        status = 0
    except SystemExit as error:
        status = _status_of(error)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            status = _FLUSH_FAILED
    os._exit(status)


def _status_of(error: SystemExit) -> int:
    if error.code is None:
        return 0
    if isinstance(error.code, int):
        return error.code
    print(error.code, file=sys.stderr)
    return 1


def _run_as_main(program: Program) -> None:
    main = types.ModuleType("__main__")
    sys.modules["__main__"] = main
    if program.kind == "-m":
        sys.argv = ["-m", *program.arguments]
        runpy._run_module_as_main(program.target)  # what `python -m` calls
    elif program.kind == "-c":
        sys.argv = ["-c", *program.arguments]
        exec(compile(program.target, "<string>", "exec"), vars(main))
    else:
        sys.argv = [program.target, *program.arguments]
        main.__file__ = str(Path(program.target).absolute())
        exec(compile(Path(main.__file__).read_bytes(), main.__file__, "exec"), vars(main))


def _renumber(descriptors: list[int], numbers: list[int]) -> None:
    # They go out of the way first, because one may have the number that another is to get.
    copies = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for copy, number in zip(copies, numbers, strict=True):
        os.dup2(copy, number)
        os.close(copy)


def _open_streams(unbuffered: bool) -> None:
    """Replace the server's streams, whose buffering suits the server's descriptors."""
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = _output(1, sys.stdout.errors, unbuffered, by_line=os.isatty(1))
    sys.stderr = sys.__stderr__ = _output(2, sys.stderr.errors, unbuffered, by_line=True)


def _output(descriptor: int, errors: str, unbuffered: bool, by_line: bool) -> io.TextIOWrapper:
    binary = open(descriptor, "wb", buffering=0 if unbuffered else -1, closefd=False)  # noqa: SIM115
    return io.TextIOWrapper(binary, errors=errors, line_buffering=by_line, write_through=unbuffered)


def _set_search_path(program: Program) -> None:
    given = [str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    sys.path[:] = dict.fromkeys([*given, *_SITE_PATH])
    if "-P" not in program.flags:
        if program.kind == "script":
            sys.path.insert(0, str(Path(program.target).resolve().parent))
        else:
            sys.path.insert(0, str(Path.cwd()) if program.kind == "-m" else "")
    importlib.invalidate_caches()


def _reseed() -> None:
    """Give the global generators new seeds, so that a missing seed still shows. `random` does that by itself."""
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()


def _set_signals(request: Request) -> None:
    for number in signal.valid_signals():
        if number in request.ignored_signals:
            signal.signal(number, signal.SIG_IGN)
        elif number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)
        elif signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, request.blocked_signals)
