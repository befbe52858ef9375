"""Gathers what the report shows."""

from pathlib import Path

from aionis._auditing import status
from aionis._deciding import Question, task_hint
from aionis._evaluating import write_output
from aionis._failures import failures
from aionis._inspecting import inspect_task, tasks_with_steps, team_memory
from aionis._workspace import Workspace
from aionis.eval.report import ReportData, TaskReport, render
from aionis.eval.timelines import timeline_of
from aionis.memory.records.clippings import Reader
from aionis.memory.records.errors import NotFoundError
from aionis.memory.records.estimates import Report
from aionis.memory.records.values import quoted
from aionis.optimize.journal import read_history
from aionis.optimize.settling import settled_outcomes
from aionis.router.review import recommendations

_SHOWN_TASKS = 40


def report(workspace: Workspace, only: str | None, style: str, output: Path | None, reader: Reader) -> Report:
    records = [record for record in workspace.task_records() if only in (None, record.task)]
    busiest = sorted(records, key=lambda record: -record.ref.events)
    worked_on = sorted(task for task in tasks_with_steps(workspace, reader) if only in (None, task))
    if only is not None and not records and not worked_on:
        raise NotFoundError(f"nothing is known of the task {quoted(only)}{task_hint(workspace, only)}")
    data = ReportData(
        status=status(workspace),
        outcomes=sum(tool.count for record in records for tool in record.tools.values()),
        recommendations=recommendations(workspace.layout, records),
        tasks=[_task_report(workspace, record.task, reader) for record in busiest[:_SHOWN_TASKS]],
        hidden_tasks=max(len(records) - _SHOWN_TASKS, 0),
        work={task: list(team_memory(workspace, task, reader).work) for task in worked_on[:_SHOWN_TASKS]},
    )
    content = render(data, style)
    if output:
        write_output(output, content.encode())
    return Report(format=style, output=str(output) if output else None, content=content)


def _task_report(workspace: Workspace, task: str, reader: Reader) -> TaskReport:
    timeline, history = workspace.query(
        lambda index: (timeline_of(settled_outcomes(index, task)), read_history(index, task))
    )
    return TaskReport(
        name=task,
        inspection=inspect_task(workspace, Question(task=task), reader),
        timeline=timeline,
        history=history,
        failures=failures(workspace, task),
    )
