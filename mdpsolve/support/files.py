"""Reading and writing users' files."""

import gc
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, BinaryIO

from mdpsolve.support.errors import InputError
from mdpsolve.support.signals import before_termination

FilePath = str | os.PathLike[str]
# Such as `gzip.open`.
Unpacker = Callable[[BinaryIO], Any]

# Text is parsed whole, in several times its size of memory.
MAX_TEXT_BYTES = 1 << 30

_input_lists: ContextVar[tuple[set[str], ...]] = ContextVar("input_lists", default=())


@contextmanager
def keeping_inputs() -> Iterator[set[str]]:
    """List the files that are read inside the block, and let none of them be replaced there."""
    inputs: set[str] = set()
    token = _input_lists.set((*_input_lists.get(), inputs))
    try:
        yield inputs
    finally:
        _input_lists.reset(token)


def note_inputs(paths: Iterable[str]) -> None:
    """Count these among the files that are read, here or by another process."""
    for path in paths:
        for inputs in _input_lists.get():
            inputs.add("/dev/stdin" if path == "-" else os.path.abspath(path))


def refuse_input(path: str) -> None:
    """Refuse to write over a file that `keeping_inputs` has listed."""
    for other in set().union(*_input_lists.get()) if os.path.isfile(path) else ():
        if os.path.exists(other) and os.path.samefile(path, other):
            raise InputError("writing it would overwrite an input", "name another file", path)


@contextmanager
def reading(path: FilePath, is_input: bool = True) -> Iterator[BinaryIO]:
    """Open a file, or standard input for `-`."""
    name = os.fspath(path)
    if is_input:
        note_inputs([name])
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}", file=name) from None


def read_text(
    path: FilePath, most_bytes: int = MAX_TEXT_BYTES, unpacker: Unpacker | None = None
) -> str:
    """A file's UTF-8 text, without a byte order mark and with its line ends as saved."""
    name = os.fspath(path)
    with reading(name) as file:
        too_large = os.fstat(file.fileno()).st_size > most_bytes
        data = b"" if too_large else (unpacker(file) if unpacker else file).read(most_bytes + 1)
    if too_large or len(data) > most_bytes:
        raise InputError(
            f"the file is over the limit of {most_bytes >> 20:,} MB for this format",
            "store a model of this size as .npz",
            name,
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("the text is not UTF-8", "save the file as UTF-8", name, line) from None


def is_device(path: FilePath) -> bool:
    """Whether this is something other than a file, such as a terminal, a pipe or a folder."""
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Write a file whole or not at all."""
    name = os.fspath(path)
    refuse_input(name)
    target = os.path.realpath(name)
    draft = f"{target}.{os.urandom(4).hex()}.part"

    def discard() -> None:
        with suppress(OSError):
            os.unlink(draft)

    try:
        if is_device(name):
            # A device or a pipe must be written to, not renamed over.
            with open(name, "wb") as file:
                yield file
            return
        with before_termination(discard):
            with open(draft, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror or error}", file=name) from None
    finally:
        discard()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Making millions of small objects is several times faster without the cycle collector."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
