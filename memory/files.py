"""Whole-or-nothing file writes, and locks that a dead holder cannot keep."""

import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aionis.memory.records.errors import StoreError

LOCK_WAIT_SECONDS = 300
TEMPORARY_SUFFIX = ".tmp"


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path, *, durable: bool = False) -> None:
    if not folder.is_dir():
        if not folder.parent.exists():
            make_folder(folder.parent, durable=durable)
        folder.mkdir(exist_ok=True)
        if durable:
            sync_folder(folder.parent)


def replace_file(path: Path, parts: Iterable[bytes], *, durable: bool = False) -> None:
    make_folder(path.parent, durable=durable)
    temporary = path.with_name(f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")
    try:
        with temporary.open("wb") as file:
            file.writelines(parts)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


class LockBusyError(StoreError):
    """Another process held a lock for longer than the caller would wait."""


@contextmanager
def locked(path: Path, wait: float = LOCK_WAIT_SECONDS) -> Iterator[None]:
    """The kernel holds the lock, so it ends with its process, and a copied lock file means nothing."""
    make_folder(path.parent)
    with path.open("ab") as file:
        if not _try_lock(file.fileno(), fcntl.LOCK_EX) and not _queue_for(file.fileno(), wait):
            raise LockBusyError(f"another process has held {path} for {wait:g} s; try again later")
        yield


def is_abandoned(path: Path) -> bool:
    """Whether a lock file is there with no holder."""
    try:
        with path.open("rb") as file:
            return _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _queue_for(descriptor: int, wait: float) -> bool:
    """Polling starves writers when many wait, and flock has no timeout, so a thread does the waiting."""
    twin, acquired = os.dup(descriptor), threading.Event()

    def acquire() -> None:
        fcntl.flock(twin, fcntl.LOCK_EX)
        os.close(twin)
        acquired.set()

    threading.Thread(target=acquire, daemon=True).start()
    return acquired.wait(wait)
