"""Walks one stream of events in fold order, from the latest checkpoint that is still good."""

from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec

from aionis.memory.index import Index, StaleIndexError
from aionis.memory.records.events import Event

State = TypeVar("State")

FROM_THE_START = ""
_SPACING = 64
_REMAINING = """FROM events WHERE task = :task AND stream = :stream AND (time, id) > (:time, :id)
                AND (position < :outcomes_before OR kind != 'outcome')"""


def _is_worth_keeping(events: int, total: int) -> bool:
    """Checkpoints thin out with age, so a refold reads a few times as many events as the change is old."""
    return events == total or (events % _SPACING == 0 and total - events <= 2 * (events & -events))


class Walk(Generic[State]):
    """Yields events for the caller to fold into `state`, and checkpoints `state` between them."""

    def __init__(self, index: Index, task: str, stream: str, state_type: type[State], since: str) -> None:
        self._index = index
        self._key = (task, stream)
        outdated = "DELETE FROM checkpoints WHERE task = ? AND stream = ? AND time >= ?"
        self.refolds = index.db.execute(outdated, (*self._key, since)).rowcount > 0
        saved = index.db.execute(
            "SELECT events, time, id, state FROM checkpoints WHERE task = ? AND stream = ? "
            "ORDER BY events DESC LIMIT 1",
            self._key,
        ).fetchone()
        self._events: int = saved[0] if saved else 0
        self.resumed_at: tuple[str, str] = (saved[1], saved[2]) if saved else ("", "")
        try:
            self.state = msgspec.msgpack.decode(saved[3], type=state_type) if saved else state_type()
        except (ValueError, msgspec.MsgspecError):
            raise StaleIndexError("a checkpoint is damaged") from None

    def events(self, outcomes_before: int) -> Iterator[tuple[Event, bool]]:
        """Each event after the checkpoint, and whether it is linked to others."""
        db, event_at = self._index.db, self._index.event_at
        names = ("task", "stream", "time", "id", "outcomes_before")
        bounds = dict(zip(names, (*self._key, *self.resumed_at, outcomes_before), strict=True))
        count = self._events
        total = count + db.execute(f"SELECT count(*) {_REMAINING}", bounds).fetchone()[0]
        for position, size, linked in db.execute(
            f"SELECT position, size, linked {_REMAINING} ORDER BY time, id", bounds
        ):
            event = event_at(position, size)
            yield event, linked
            count += 1
            if (count % _SPACING == 0 or count == total) and _is_worth_keeping(count, total):
                row = (*self._key, count, event.time, event.id, msgspec.msgpack.encode(self.state))
                db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?)", row)
        saved = db.execute(
            "SELECT events FROM checkpoints WHERE task = ? AND stream = ?", self._key
        ).fetchall()
        db.executemany(
            "DELETE FROM checkpoints WHERE task = ? AND stream = ? AND events = ?",
            [(*self._key, events) for (events,) in saved if not _is_worth_keeping(events, total)],
        )
