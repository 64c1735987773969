"""How every command writes a file.

An output is never one of the command's inputs, replaces only what the command itself wrote earlier,
is no more open than the inputs, and appears whole or not at all.
"""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from harmony.errors import InputError

STANDARD_STREAM = "-"

_STDIN = 0
_STDOUT = 1
_OWNER = stat.S_IRUSR | stat.S_IWUSR
_GROUP = stat.S_IRGRP | stat.S_IWGRP
_OTHERS = stat.S_IROTH | stat.S_IWOTH


class Destination:
    """A path that has been checked for writing. "-" is standard output, or input among `inputs`.

    A file that is there already is replaced only if it is empty, if `is_ours` knows it for an
    earlier output, or with `force`. Making a `Destination` raises an `InputError` otherwise, so
    make it before any long work. The files in `private_as` limit who may read the output, as the
    inputs do, but may themselves be replaced.
    """

    def __init__(
        self,
        path: str,
        inputs: Sequence[str] = (),
        *,
        is_ours: Callable[[str], bool] = lambda path: False,
        force: bool = False,
        private_as: Sequence[str] = (),
    ) -> None:
        self.path = path
        self._is_ours = is_ours
        self._force = force
        self._inputs = _statuses(inputs)
        self._guarded = self._inputs + _statuses(private_as)
        self._check_place()
        self._approved = self._check_replaceable()

    @contextmanager
    def replacing(self) -> Iterator[BinaryIO]:
        """A file that takes the place of the path only if the block ends well."""
        if self._is_stream():
            with tempfile.TemporaryFile() as spool:
                yield spool
                spool.seek(0)
                self._copy_to_stream(spool)
            return
        target = Path(os.path.realpath(self.path))
        part = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
        try:
            with open(part, "xb", opener=self._open_guarded) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if _version(_status(self.path, _STDOUT)) != _version(self._approved):
                self._check_replaceable()  # Someone wrote there while we worked.
            part.replace(target)
        finally:
            part.unlink(missing_ok=True)

    def appending(self) -> BinaryIO:
        """The file, to be read and added to. It is made if it is not there."""
        if self._is_stream():
            raise InputError(f"{self.path} is no file that can be added to.")
        return open(self.path, "a+b", opener=self._open_guarded)

    def _check_place(self) -> None:
        if self.path == STANDARD_STREAM:
            return
        if os.path.isdir(self.path):
            raise InputError(f"{self.path} cannot be written: it is a folder.")
        if not os.path.isdir(os.path.dirname(os.path.realpath(self.path))):
            raise InputError(f"{self.path} cannot be written: its folder does not exist.")

    def _check_replaceable(self) -> os.stat_result | None:
        """Returns the status of the file that may be replaced, if there is one."""
        existing = _status(self.path, _STDOUT)
        if existing is None:
            return None
        if any(os.path.samestat(existing, status) for status in self._inputs):
            name = "Standard output" if self.path == STANDARD_STREAM else self.path
            raise InputError(f"{name} is also the input. They must be different files.")
        if self.path == STANDARD_STREAM or self._force or existing.st_size == 0:
            return existing
        if not self._is_ours(self.path):
            raise InputError(
                f"{self.path} is there already, and is not known to be this command's own output. "
                "Name another file, or pass --force to replace it."
            )
        return existing

    def _is_stream(self) -> bool:
        """Standard output, a pipe or a device, which can be written to but not replaced."""
        if self.path == STANDARD_STREAM:
            return True
        return os.path.exists(self.path) and not os.path.isfile(self.path)

    def _copy_to_stream(self, spool: BinaryIO) -> None:
        if self.path == STANDARD_STREAM:
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            with open(self.path, "wb") as stream:
                shutil.copyfileobj(spool, stream)

    def _open_guarded(self, path: str, flags: int) -> int:
        """Open a file that nobody can read who cannot read the inputs, or the file it replaces."""
        guarded = [*self._guarded, self._approved] if self._approved else self._guarded
        mode = _OWNER | _GROUP | _OTHERS
        for status in guarded:
            mode &= status.st_mode | _OWNER
        descriptor = os.open(path, flags, mode)
        opened = os.fstat(descriptor)
        for status in guarded:
            # What a guarded file grants its group, it does not grant to some other group.
            if status.st_gid != opened.st_gid and not status.st_mode & stat.S_IROTH:
                mode &= ~_GROUP
        if stat.S_IMODE(opened.st_mode) & ~mode:
            with suppress(PermissionError):  # Some file systems have no modes to change.
                os.chmod(path, opened.st_mode & mode)
        return descriptor


def _statuses(inputs: Sequence[str]) -> list[os.stat_result]:
    statuses = (_status(path, _STDIN) for path in inputs)
    return [status for status in statuses if status is not None]


def _status(path: str, standard_descriptor: int) -> os.stat_result | None:
    """Of a regular file. "-" means the file behind a standard stream, as in `< chats.jsonl`."""
    try:
        status = os.fstat(standard_descriptor) if path == STANDARD_STREAM else os.stat(path)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _version(status: os.stat_result | None) -> tuple[int, int, int] | None:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)
