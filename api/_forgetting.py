"""Erases events: a tombstone is logged first, and the slow loop then purges all that it names."""

from msgspec.structs import replace

from aionis._workspace import Workspace
from aionis.memory import erasure
from aionis.memory.lookup import find_event
from aionis.memory.records.clippings import Reader
from aionis.memory.records.errors import InputError
from aionis.memory.records.results import Forgotten


def forget(workspace: Workspace, selector: erasure.Selector, reader: Reader, confirmed: bool) -> Forgotten:
    if confirmed and workspace.exists:
        # This also finishes a forget that was cut short.
        workspace.learn(outcomes=False)
    if selector.ids:
        named = workspace.query(
            lambda index: [find_event(index, name, "event", reader=reader) for name in selector.ids]
        )
        for event in named:
            if event.kind in ("govern", "undo", "forget"):
                raise InputError(
                    f"{event.id[:8]} is a {event.kind} event, which is kept; see `aionis govern undo`"
                )
        # An id is exact. The agent only says whose private steps it may name.
        selector = replace(selector, ids=[event.id for event in named], agent=None)
    with workspace.guarded():
        selection = erasure.select(workspace.log, selector)
        if confirmed and workspace.exists:
            erasure.erase_damaged(workspace.log, selector.may_match)
    if confirmed and selection.ids:
        workspace.append(erasure.tombstones(selection.ids))
        workspace.learn(outcomes=False)
    return Forgotten(
        forgotten=len(selection.ids) if confirmed else 0,
        matched=len(selection.ids),
        kinds=dict(selection.kinds),
        tasks=sorted(selection.tasks),
    )
