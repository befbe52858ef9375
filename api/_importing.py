"""Imports files: a row's id comes from its content, so importing it again changes nothing."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b, file_digest, sha256
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from aionis._feedback import subject_of_decision
from aionis._sources import ImportOptions, Rows, Source
from aionis._workspace import Workspace
from aionis.memory import exchange
from aionis.memory.index import Index, link
from aionis.memory.log import Draft
from aionis.memory.records.errors import InputError
from aionis.memory.records.events import BODY_TYPES, Import, Outcome, Undo, uuid_from
from aionis.memory.records.results import Imported, Rejected
from aionis.memory.records.values import clean_text

_BATCH = 10_000
_LISTED_REJECTS = 1000
_encode = msgspec.json.Encoder().encode


def import_files(workspace: Workspace, files: Sequence[Path], options: ImportOptions) -> Imported:
    for path in files:
        if str(path) != "-" and (not path.exists() or path.is_dir()):
            raise InputError(f"cannot read {path}: it is {'a folder' if path.is_dir() else 'not there'}")
    learns, total = workspace.learns_at_once and options.learn, Imported(dry_run=options.dry_run)
    try:
        for path in files:
            with _rereadable(path) as readable:
                source = Source(
                    readable, "stdin" if str(path) == "-" else str(path), options, workspace.progress
                )
                _import_file(workspace, source, total)
    finally:
        if workspace.exists and not options.dry_run:
            total.changes = workspace.learn(outcomes=learns).changes
    return total


@contextmanager
def _rereadable(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
        return
    with TemporaryDirectory(prefix="aionis-import-") as scratch:
        with Path(scratch, "stdin").open("wb") as copy:
            if str(path) == "-":
                shutil.copyfileobj(sys.stdin.buffer, copy)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, copy)
        yield Path(copy.name)


def _import_file(workspace: Workspace, source: Source, total: Imported) -> None:
    def run(index: Index) -> Imported:
        return _Importer(index, source).run()

    result = workspace.query(run) if source.options.dry_run or source.is_empty else workspace.update(run)
    for name in ("imported", "duplicates", "skipped", "rejected_count", "import_ids"):
        setattr(total, name, getattr(total, name) + getattr(result, name))
    total.rejected = (total.rejected + result.rejected)[:_LISTED_REJECTS]
    total.tasks = sorted({*total.tasks, *result.tasks})


def _derived_id(*parts: bytes) -> str:
    return uuid_from(blake2b(b"\0".join(parts), digest_size=16).hexdigest(), version="8")


class _Importer:
    def __init__(self, index: Index, source: Source) -> None:
        self._index, self._source = index, source
        self._dry_run = source.options.dry_run
        self._result, self._tasks = Imported(), set[str]()
        self._undone = {event.read(Undo).target for event in index.of_kind("undo")}
        self._occurrences: dict[int, int] = {}

    def run(self) -> Imported:
        if self._source.format == "events":
            self._adopt_events()
        else:
            self._import_rows()
        self._result.skipped, self._result.tasks = self._source.skipped, sorted(self._tasks)
        return self._result

    def _reject(self, line: int, reason: str) -> None:
        self._result.rejected_count += 1
        if len(self._result.rejected) < _LISTED_REJECTS:
            self._result.rejected.append(Rejected(self._source.name, line, reason))

    def _adopt_events(self) -> None:
        """An export's tombstones may follow what they erase, and the next slow-loop step purges that."""
        for batch in exchange.in_batches(self._source.parcels(self._reject)):
            fresh = exchange.new_among(self._index, batch)
            self._count(len(batch), [parcel.event.task for parcel in fresh])
            if not self._dry_run:
                exchange.adopt(self._index, fresh)

    def _count(self, seen: int, tasks_of_new: Sequence[str | None]) -> None:
        self._result.imported += len(tasks_of_new)
        self._result.duplicates += seen - len(tasks_of_new)
        self._tasks.update(filter(None, tasks_of_new))

    def _import_rows(self) -> None:
        index, source, record = self._index, self._source, self._describe_file()
        options = _encode(
            (source.format, source.options.task, source.options.columns, source.options.day_first)
        )
        import_id = _derived_id(record.digest.encode(), options)
        while import_id in self._undone:
            import_id = _derived_id(import_id.encode())
        rows = source.drafts(self._reject)
        while batch := list(islice(rows, _BATCH)):
            drafts = self._identified(batch, record.series.encode())
            fresh = self._new_among(drafts)
            for draft in fresh:
                draft.body.import_id = import_id  # type: ignore[attr-defined]
            self._count(len(drafts), [draft.task for draft in fresh])
            if fresh and not self._dry_run:
                index.log.append(fresh)
                index.catch_up()
        if self._dry_run or not self._result.imported + self._result.duplicates:
            return
        if not index.held_among([import_id]):
            record.rejected = self._result.rejected_count
            index.log.append([Draft(None, record, id=import_id)])
            index.catch_up()
        self._result.import_ids.append(import_id)

    def _describe_file(self) -> Import:
        """Rows with neither time nor key can only be told apart by their file, so find which file this is."""
        path, name = self._source.path, clean_text(Path(self._source.name).name, "the file's name") or ""
        with path.open("rb") as file:
            digest, size = file_digest(file, sha256).hexdigest(), file.tell()
        earlier = [event.read(Import) for event in self._index.of_kind("import")]
        named = [found for found in earlier if found.source == name != "stdin"][:1]
        same = [found for found in earlier if found.digest == digest]
        same += [found for found in named if found.rejected or _starts_with(path, found)]
        series = same[0].series if same else digest
        return Import(
            source=name, format=self._source.format, digest=digest, size=size, series=series, rejected=0
        )

    def _identified(self, rows: Rows, series: bytes) -> list[Draft]:
        drafts, occurrences = [], self._occurrences
        for line, draft in rows:
            body = draft.body
            is_label = isinstance(body, Outcome) and (body.tool is None or body.decision is not None)
            if is_label and not self._join(line, draft):
                continue
            is_named = draft.time is not None or getattr(body, "key", None) or getattr(body, "decision", None)
            content = _encode((draft.task, draft.time, draft.actor, body))
            digest = blake2b(content if is_named else series + content, digest_size=16).digest()
            # Equal rows are as many events as there are rows.
            key = int.from_bytes(digest[:7])
            count = occurrences[key] = occurrences.get(key, 0) + 1
            draft.id = uuid_from(digest.hex(), "8") if count == 1 else _derived_id(digest, b"%d" % count)
            if is_label:
                self._inherit(draft)
            drafts.append(draft)
        return drafts

    def _join(self, line: int, draft: Draft) -> bool:
        """Find the decision or the task that a late label belongs to."""
        outcome, index = draft.body, self._index
        assert isinstance(outcome, Outcome)
        name = outcome.decision or outcome.key or ""
        decision = index.with_ids([name]).get(name)
        if decision and decision.kind == "decision":
            draft.task, outcome.decision = decision.task, name
            outcome.key = None if outcome.key == name else outcome.key
        elif outcome.decision and outcome.tool is None:
            self._reject(line, f"no decision has the id {name!r} in this scope")
            return False
        elif draft.task is None:
            tasks = [task for task in index.tasks() if index.linked_by(link(task, "key", name))]
            if len(tasks) != 1:
                self._reject(
                    line, f"it has no task, and {len(tasks)} tasks have the key {name!r}; pass --task"
                )
                return False
            draft.task = tasks[0]
        return True

    def _inherit(self, draft: Draft) -> None:
        assert isinstance(draft.body, Outcome)
        for event in self._index.with_ids([draft.body.decision or ""]).values():
            if event.kind == "decision":
                draft.body = subject_of_decision(self._index, event).complete(draft.body)

    def _new_among(self, drafts: list[Draft]) -> list[Draft]:
        """A row whose import was undone may come again, under a new id."""
        index, waiting = self._index, drafts
        while self._undone and waiting:
            events = index.with_ids([draft.id or "" for draft in waiting])
            imports = {
                name: getattr(e.read(BODY_TYPES[e.kind]), "import_id", None) for name, e in events.items()
            }
            waiting = [draft for draft in waiting if imports.get(draft.id or "") in self._undone]
            for draft in waiting:
                draft.id = _derived_id((draft.id or "").encode())
        held = index.held_among([draft.id or "" for draft in drafts])
        if self._source.format == "traces":
            # Our own traces are named after the outcomes that they were built from.
            own = index.held_among([getattr(draft.body, "key", "") for draft in drafts])
            return [
                draft
                for draft in drafts
                if draft.id not in held and getattr(draft.body, "key", "") not in own
            ]
        return [draft for draft in drafts if draft.id not in held] if held else drafts


def _starts_with(path: Path, earlier: Import) -> bool:
    digest, left = sha256(), earlier.size
    with path.open("rb") as file:
        while left and (data := file.read(min(left, 2**20))):
            digest.update(data)
            left -= len(data)
    return digest.hexdigest() == earlier.digest
