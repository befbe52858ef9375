"""Reads memory. Files are replaced whole, so reading needs no lock."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import msgspec

from aionis.memory.records.clippings import Clipping
from aionis.memory.records.errors import StoreError
from aionis.memory.records.layout import Layout
from aionis.memory.records.snapshots import MEMORY_VERSION, Snapshot, TaskRecord

Stored = TypeVar("Stored", Snapshot, TaskRecord, Clipping)


class StaleMemoryError(StoreError):
    """A memory file is damaged, or was written by another release."""


def _read(path: Path, record_type: type[Stored]) -> Stored | None:
    try:
        record = msgspec.json.decode(path.read_bytes(), type=record_type)
    except FileNotFoundError:
        return None
    except (ValueError, msgspec.MsgspecError, RecursionError):
        raise StaleMemoryError(f"{path} is damaged") from None
    if record.version != MEMORY_VERSION:
        raise StaleMemoryError(f"{path} is from another release")
    return record


def read_snapshot(layout: Layout, task: str) -> Snapshot | None:
    return _read(layout.snapshot_of(task), Snapshot)


def read_task_record(layout: Layout, task: str) -> TaskRecord | None:
    return _read(layout.policies_of(task), TaskRecord)


def read_task_records(layout: Layout) -> list[TaskRecord]:
    records = (_read(path, TaskRecord) for path in layout.policies.glob("*.json"))
    return sorted((record for record in records if record), key=lambda record: record.task)


def read_clipping(layout: Layout, task: str, audience: str) -> Clipping | None:
    return _read(layout.clipping_of(task, audience), Clipping)


class _Named(msgspec.Struct):
    task: str


def names_in(folder: Path) -> list[str]:
    """The tasks that have a file in a memory folder. Only a name too long to encode is read from its file."""
    names = []
    for stem in (
        [name[:-5] for name in os.listdir(folder) if name.endswith(".json")] if folder.is_dir() else ()
    ):
        if "~" not in stem:
            names.append(unquote(stem))
            continue
        with suppress(FileNotFoundError, ValueError, msgspec.MsgspecError):
            names.append(msgspec.json.decode((folder / f"{stem}.json").read_bytes(), type=_Named).task)
    return names
