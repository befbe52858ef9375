"""Tells a tool's fault from an input's, by how other tools fared on like input."""

from collections.abc import Iterable, Sequence

from aionis.interventions.trials import Trial
from aionis.memory.records.decisions import Condition
from aionis.memory.records.failures import Blame, Rate

_WORKS = 0.5
_FAILS_TOO = 0.8


def rates_by_tool(trials: Iterable[Trial]) -> dict[str, Rate]:
    rates: dict[str, Rate] = {}
    for trial in trials:
        if trial.tool is not None:
            rate = rates.setdefault(trial.tool, Rate(0, 0))
            rate.outcomes += 1
            rate.failures += trial.cause is not None
    return rates


def best_of(rates: dict[str, Rate]) -> str | None:
    """The tool that fails least, if it mostly works. A short record counts for less."""
    best = min(
        rates, key=lambda tool: ((rates[tool].failures + 1) / (rates[tool].outcomes + 2), tool), default=None
    )
    return best if best is not None and rates[best].share < _WORKS else None


def _input_of(trial: Trial) -> str | None:
    outcome = trial.settled.outcome
    return outcome.input or outcome.text or outcome.run_id


def rivals_on(
    tool: str, condition: Condition | None, members: Sequence[Trial], trials: Sequence[Trial]
) -> tuple[dict[str, Rate], str]:
    """Other tools' failure rates where these failures happened, and words for where that is."""
    others = [trial for trial in trials if trial.tool != tool]
    if condition:
        return rates_by_tool(
            trial for trial in others if condition.holds(trial.context)
        ), f"where {condition}"
    inputs = {_input_of(member) for member in members} - {None}
    if same := [trial for trial in others if _input_of(trial) in inputs]:
        return rates_by_tool(same), "on the same inputs"
    contexts = {tuple(member.context.items()) for member in members}
    return rates_by_tool(t for t in others if tuple(t.context.items()) in contexts), "in the same contexts"


def blame_for(rivals: dict[str, Rate], where: str) -> tuple[Blame, str]:
    if not rivals:
        return "unknown", f"no other tool was tried {where}"
    if best := best_of(rivals):
        rate = rivals[best]
        return "tool", f"{best} passed {rate.outcomes - rate.failures:,} of {rate.outcomes:,} {where}"
    total = Rate(
        sum(rate.failures for rate in rivals.values()), sum(rate.outcomes for rate in rivals.values())
    )
    return "input" if total.share >= _FAILS_TOO else "unknown", f"other tools failed {total} {where}"
