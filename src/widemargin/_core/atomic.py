"""Write a file whole or not at all, and write to a pipe or a device without replacing it."""

import errno
import glob
import io
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

if sys.platform != "win32":
    import fcntl

STANDARD_OUTPUT = "standard output"
_MOST_LINKS = 40  # Linux follows no more.


@contextmanager
def written_atomically(path: str | os.PathLike[str], mode: str = "wb") -> Iterator[IO[Any]]:
    """A file that replaces `path` if the block raises no error. Text is UTF-8. A stream is written directly."""
    path = os.fspath(path)
    with _opened_stream(path) if is_stream(path) else _replacement(path) as raw:
        buffer = io.BufferedWriter(raw)
        file: IO[Any] = buffer if "b" in mode else io.TextIOWrapper(buffer, encoding="utf-8", newline="")
        try:
            yield file
        except BaseException:
            with suppress(OSError):  # A failure to flush must not hide the first error.
                file.close()
            raise
        file.close()


def is_stream(path: str) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, which must be written to and never replaced."""
    try:
        return descriptor_of(path) is not None or not stat.S_ISREG(os.stat(path).st_mode)
    except FileNotFoundError:
        return False


def descriptor_of(path: str) -> int | None:
    """The descriptor that a name such as /dev/stdout or /dev/fd/3 leads to, which may be open on an ordinary file."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


@contextmanager
def naming(name: str, always: bool = False) -> Iterator[None]:
    """Put this name on the system's errors that name no file, as those of a write do; with `always`, on them all."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename is not None and not always):
            raise
        raise OSError(error.errno, error.strerror, name).with_traceback(error.__traceback__) from None


def is_out_of_room(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _NamedOutput(io.FileIO):
    """Only its own errors get its name, since the caller may be reading another file between writes."""

    def __init__(self, descriptor: int, path: str) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._path = path

    def write(self, data: Any) -> int:
        with naming(self._path):
            return super().write(data)


class _Stream(_NamedOutput):
    """It has no position. /dev/null and a file opened by >> claim one, and zipfile would go back to it in vain."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> int:
        raise io.UnsupportedOperation("A stream has no position.")


@contextmanager
def _opened_stream(path: str) -> Iterator[io.FileIO]:
    with naming(path):
        given = descriptor_of(path)
        # Opening /dev/stdout again would lose its place in the file to which the shell has sent it.
        descriptor = _open(path, 0) if given is None else os.dup(given)
    try:
        if given == 1 and sys.stdout:
            sys.stdout.flush()
        yield _Stream(descriptor, path)
    finally:
        os.close(descriptor)


@contextmanager
def _replacement(path: str) -> Iterator[io.FileIO]:
    """A temporary file beside `path`, which is renamed to `path` if the block raises no error."""
    target = Path(os.path.realpath(path))  # A symbolic link stays one, and the file behind it is replaced.
    prefix = f".{target.name[:50]}."  # A name may have 255 bytes, and a character may take four.
    temporary = target.with_name(f"{prefix}{secrets.token_hex(4)}.part")
    with ExitStack() as cleanup, ExitStack() as opened:
        with naming(path, always=True):
            nameless = _open_nameless(target.parent)
            if nameless is None:
                _remove_abandoned(target.parent, prefix)
            descriptor = _open_locked(temporary) if nameless is None else nameless
            # Windows renames no open file. Elsewhere it stays open, and so locked, until it has been renamed.
            (opened if sys.platform == "win32" else cleanup).callback(os.close, descriptor)
            cleanup.callback(temporary.unlink, missing_ok=True)
            with suppress(OSError):  # There may be no old file, or the file system may keep no permissions.
                os.chmod(temporary if nameless is None else nameless, stat.S_IMODE(target.stat().st_mode))
        yield _NamedOutput(descriptor, path)
        with naming(path, always=True):
            os.fsync(descriptor)
            if nameless is not None:
                # Given a folder's descriptor, which the absolute path overrides, Python follows the link in /proc.
                os.link(f"/proc/self/fd/{nameless}", temporary, src_dir_fd=nameless)
            opened.close()
            os.replace(temporary, target)


def _open(path: str | Path, flags: int) -> int:
    return os.open(path, os.O_WRONLY | getattr(os, "O_BINARY", 0) | flags, 0o666)


def _open_nameless(folder: Path) -> int | None:
    """A file that vanishes however its writer dies. Linux offers one, though not on every file system."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return _open(folder, os.O_TMPFILE)
    return None


def _open_locked(temporary: Path) -> int:
    """The lock marks the file as in use until its writer ends. Windows needs none, as it deletes no open file."""
    while True:
        descriptor = _open(temporary, os.O_CREAT | os.O_EXCL)
        if sys.platform != "win32":
            with suppress(OSError):  # Where locks do not work, no file is taken to be abandoned either.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        if temporary.exists():  # Another writer may have removed it just before it was locked.
            return descriptor
        os.close(descriptor)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    for name in glob.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}.part", root_dir=folder):
        with suppress(OSError), ExitStack() as stack:
            if sys.platform != "win32":
                descriptor = os.open(folder / name, os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.unlink(folder / name)
