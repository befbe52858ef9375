"""Whole-or-nothing file writes, and locks that a dead holder cannot keep."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aionis.memory.records.errors import StoreError

LOCK_WAIT_SECONDS = 300
TEMPORARY_SUFFIX = ".tmp"


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries survive a power cut. Windows cannot open folders, and need not."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(folder: Path, *, durable: bool = False) -> None:
    if not folder.is_dir():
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
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        # The default of 50 ms between tries starves writers when many wait.
        lock.acquire(timeout=wait, poll_interval=0.004)
    except Timeout:
        raise LockBusyError(f"another process has held {path} for {wait:g} s; try again later") from None
    try:
        yield
    finally:
        lock.release()
