"""The file of `harmony serve --log`. Writing it never delays or fails a request."""

from __future__ import annotations

import logging
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.nesting import Json
from harmony.worker.api.log_lines import OPENING, log_line, seconds_of
from harmony.worker.api.records import RequestRecord

log = logging.getLogger(__name__)

# More than this wait only if the disk has stopped answering, and must not fill the memory.
MAX_WAITING_LINES = 256
_OWNER_ONLY = 0o600


class RequestLog:
    def __init__(self, path: str | os.PathLike[str], encoding: HarmonyEncoding) -> None:
        self.path = Path(path).expanduser().absolute()
        self._encoding = encoding
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="log")
        self._room = threading.Semaphore(MAX_WAITING_LINES)
        self._is_failing = False
        try:
            self._check_is_ours()
            self._append(b"")
        except OSError as error:
            raise InputError(f"The log {self.path} cannot be written: {error.strerror}.") from error

    def add(self, record: RequestRecord) -> None:
        if self._room.acquire(blocking=False):
            self._thread.submit(self._write, record, seconds_of(record))
        else:
            self._warn_once("the disk does not keep up")

    def close(self) -> None:
        """Wait for the lines that have not been written."""
        self._thread.shutdown()

    def _check_is_ours(self) -> None:
        if not self.path.is_file():
            return
        with self.path.open("rb") as file:
            start = file.readline(len(OPENING)).rstrip(b"\n")
        if not OPENING.startswith(start):  # A crash may have cut the first line anywhere.
            raise InputError(f"{self.path} is not a log of the worker. Name another file.")

    def _write(self, record: RequestRecord, seconds: Json) -> None:
        try:
            self._append(log_line(record, seconds, self._encoding))
            self._is_failing = False
        except OSError as error:
            self._warn_once(str(error.strerror))
        except Exception:
            log.exception("The request %s could not be logged.", record.id)
        finally:
            self._room.release()

    def _append(self, line: bytes) -> None:
        """The file is opened anew each time, so that logrotate may move or empty it."""
        with open(self.path, "a+b", buffering=0, opener=_open_for_owner) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                if stat.S_IMODE(status.st_mode) != _OWNER_ONLY:
                    self.path.chmod(_OWNER_ONLY)
                if line and status.st_size and not _ends_with_line_break(file):
                    line = b"\n" + line
            while line:
                line = line[file.write(line) :]

    def _warn_once(self, cause: str) -> None:
        if not self._is_failing:
            log.warning("Requests are not being logged to %s: %s.", self.path, cause)
        self._is_failing = True


def _open_for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, _OWNER_ONLY)


def _ends_with_line_break(file: BinaryIO) -> bool:
    """A line that a crash or a full disk has cut must not spoil the next one."""
    file.seek(-1, os.SEEK_END)
    return file.read(1) == b"\n"
