"""Feeds logged outcomes to the evaluations."""

from collections import deque
from pathlib import Path

import msgspec

from aionis._deciding import configured, limits_of, offer_of, task_hint
from aionis._workspace import Workspace
from aionis.memory.index import Index
from aionis.memory.records.errors import InputError, NotFoundError
from aionis.memory.records.estimates import PolicyEvaluation
from aionis.memory.records.events import Settled
from aionis.memory.records.failures import Regressions
from aionis.memory.records.values import did_you_mean, quoted
from aionis.optimize.settling import settled_outcomes

_EVALUATED_OUTCOMES = 100_000


def write_output(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _nothing_for(workspace: Workspace, task: str) -> NotFoundError:
    hint = task_hint(workspace, task) or "; record some with `aionis feedback` or `aionis import`"
    return NotFoundError(f"the task {quoted(task)} has no outcomes{hint}")


def evaluate_policy(
    workspace: Workspace, task: str, policies: list[str] | None, limits: dict[str, float]
) -> PolicyEvaluation:
    from aionis.eval.off_policy import evaluate

    def latest(index: Index) -> list[Settled]:
        usable = (s for s in settled_outcomes(index, task) if s.outcome.tool and s.outcome.value is not None)
        return list(deque(usable, _EVALUATED_OUTCOMES))

    outcomes, config = workspace.query(latest), configured(workspace, task)
    if not outcomes:
        raise _nothing_for(workspace, task)
    tools = sorted({tool for s in outcomes for tool in (s.outcome.tool or "", *(s.outcome.candidates or ()))})
    known = ["learned", "uniform", *tools]
    for name in policies or ():
        if name not in known:
            raise InputError(
                f"{quoted(name)} is not learned, uniform or a logged tool{did_you_mean(name, known)}"
            )
    offers = {tool: offer_of(config, tool, {}) for tool in tools}
    return evaluate(
        workspace.snapshot(task),
        offers,
        limits_of(config, limits),
        outcomes,
        policies or known,
        workspace.progress,
    )


def regressions(workspace: Workspace, task: str, limit: int, output: Path | None) -> Regressions:
    from aionis.eval.regressions import sample_cases

    if task not in workspace.query(Index.tasks):
        raise _nothing_for(workspace, task)
    found = workspace.query(lambda index: sample_cases(task, settled_outcomes(index, task), limit))
    if output:
        write_output(output, msgspec.json.Encoder().encode_lines(found.cases))
        found.output = str(output)
    return found
