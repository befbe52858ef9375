"""Feeds a task's settled outcomes to failure analysis."""

from collections.abc import Iterator
from typing import Any

from aionis._deciding import task_hint
from aionis._workspace import Workspace, warn
from aionis.interventions.failure_cluster_interventions import analyse
from aionis.interventions.traces import trace_of
from aionis.memory.index import Index
from aionis.memory.records.decisions import Decision
from aionis.memory.records.failures import Failures
from aionis.memory.records.values import quoted
from aionis.optimize.settling import settled_outcomes

_LISTED_MEMBERS = 20


def failures(workspace: Workspace, task: str | None, members: bool = False, traces: bool = False) -> Failures:
    known, whole = workspace.query(Index.tasks), Failures()
    if task is not None and task not in known and (hint := task_hint(workspace, task)):
        warn(f"nothing is known of the task {quoted(task)}{hint}")
    for name in known if task is None else [task]:
        found = _of_task(workspace, name, traces)
        whole.failures += found.failures
        whole.clusters += found.clusters
        whole.interventions += found.interventions
        whole.traces += found.traces
    whole.clusters.sort(key=lambda cluster: -cluster.count)
    for cluster in () if members else whole.clusters:
        cluster.members = cluster.members[-_LISTED_MEMBERS:]
    return whole


def _of_task(workspace: Workspace, task: str, traces: bool) -> Failures:
    record = workspace.task_record(task)
    found = workspace.query(lambda index: analyse(record, settled_outcomes(index, task)))
    if traces:
        found.traces = workspace.query(lambda index: list(_traces(index, task)))
    return found


def _traces(index: Index, task: str) -> Iterator[dict[str, Any]]:
    for settled in settled_outcomes(index, task):
        if settled.outcome.is_failure:
            events = index.with_ids([settled.outcome.decision or ""]).values()
            decision = next((event.read(Decision) for event in events if event.kind == "decision"), None)
            yield trace_of(task, settled, decision) or {}
