"""Estimates what a policy would have earned, from outcomes that another policy logged."""

from collections.abc import Callable, Sequence
from math import ceil, sqrt

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from aionis.memory.records.decisions import Candidate, Limits, Request
from aionis.memory.records.estimates import Estimate, PolicyEvaluation, PolicyValue
from aionis.memory.records.events import Outcome, Settled
from aionis.memory.records.model import Episode
from aionis.memory.records.progress import OnProgress, no_progress
from aionis.memory.records.snapshots import Snapshot
from aionis.optimize.experience import Experience, remember
from aionis.optimize.fitting import fit
from aionis.router.attention import estimate
from aionis.router.attention_router import rank
from aionis.router.constraints import expected_cost
from aionis.router.guardrails import ignored_keys

Column = NDArray[np.float64]

MIN_EFFECTIVE_ROWS = 30
_WANTED_EFFECTIVE_ROWS = 100
_FOLDS = 5
_Z = 1.96
_UNSEEN_HEAVY_ROWS = 2
# Weights average 1 where the log gave every choice of the policy a chance.
_MIN_MEAN_WEIGHT = 0.75


class _Row(Struct):
    """One outcome, with what a model that never saw it expects of each candidate, and would pick."""

    tool: str
    reward: float
    propensity: float | None
    expected: dict[str, float]
    learned: str | None


# A policy's probability for each tool of a row, or None where the policy cannot act.
_Policy = Callable[[_Row], dict[str, float] | None]


def evaluate(
    memory: Snapshot,
    offers: dict[str, Candidate],
    limits: Limits,
    outcomes: Sequence[Settled],
    policies: Sequence[str],
    on_progress: OnProgress,
) -> PolicyEvaluation:
    """`policies` are `learned`, `uniform` or tools. Every outcome has a tool and a reward."""
    rows = _cross_fit(memory, offers, limits, outcomes, on_progress)
    known = [row for row in rows if row.propensity]
    observational = len(known) < min(MIN_EFFECTIVE_ROWS, len(rows))
    used = rows if observational else known
    rewards = np.array([row.reward for row in used])
    costs = {tool: expected_cost(offer, memory.record_of(tool)) for tool, offer in offers.items()}
    return PolicyEvaluation(
        task=memory.task,
        rows=len(used),
        rows_without_propensity=len(rows) - len(known),
        observational=observational,
        limits=limits,
        logged=_estimate(float(rewards.mean()), rewards - rewards.mean(), 1 / len(used) ** 2),
        estimates=[_value_of(name, used, observational, costs) for name in policies],
    )


def learned_picks(
    memory: Snapshot, offers: dict[str, Candidate], limits: Limits, outcomes: Sequence[Settled]
) -> list[str | None]:
    """What the learned policy does on each row, for checking its estimate where the truth is known."""
    return [row.learned for row in _cross_fit(memory, offers, limits, outcomes, no_progress)]


def _cross_fit(
    memory: Snapshot,
    offers: dict[str, Candidate],
    limits: Limits,
    outcomes: Sequence[Settled],
    on_progress: OnProgress,
) -> list[_Row]:
    """Each row is scored by a model fitted to the other folds. A run's attempts share a fold."""
    runs: dict[str, int] = {}
    folds = [runs.setdefault(found.outcome.run_id or found.id, len(runs)) % _FOLDS for found in outcomes]
    everyone = sorted({found.outcome.tool or "" for found in outcomes})
    rows: dict[int, _Row] = {}
    for fold in range(_FOLDS):
        experience = Experience()
        for found, place in zip(outcomes, folds, strict=True):
            if place != fold:
                remember(experience, _episode(found))
        held_out = Snapshot(
            task=memory.task,
            tools=memory.tools,
            policies=memory.policies,
            interventions=memory.interventions,
            model=fit(experience, ignored_keys(memory.interventions)),
        )
        seen: dict[str, tuple[dict[str, float], str | None]] = {}
        for at in (at for at, place in enumerate(folds) if place == fold):
            outcome = outcomes[at].outcome
            tools = list(dict.fromkeys([*(outcome.candidates or everyone), outcome.tool or ""]))
            situation = repr((tools, outcome.context, outcome.text))
            if situation not in seen:
                seen[situation] = _consult(
                    held_out, [offers.get(t) or Candidate(t) for t in tools], limits, outcome
                )
            rows[at] = _Row(outcome.tool or "", outcome.value or 0.0, outcome.propensity, *seen[situation])
            on_progress("estimating", len(rows), len(outcomes))
    return [rows[at] for at in range(len(outcomes))]


def _episode(found: Settled) -> Episode:
    outcome = found.outcome
    reward, context = outcome.value or 0.0, outcome.context or {}
    return Episode(
        found.id, outcome.tool or "", context, outcome.text, reward, outcome.cost, outcome.duration
    )


def _consult(
    memory: Snapshot, offered: list[Candidate], limits: Limits, outcome: Outcome
) -> tuple[dict[str, float], str | None]:
    context = outcome.context or {}
    ranked = rank(
        memory, Request(candidates=offered, context=context, text=outcome.text, limits=limits, explore=False)
    )
    expected = {entry.tool: entry.expected_reward for entry in ranked.ranking}
    if left_out := [offer.tool for offer in offered if offer.tool not in expected]:
        expected |= {
            found.tool: found.mean for found in estimate(memory.model, left_out, context, outcome.text)
        }
    if not ranked.ranking:
        return expected, None
    if ranked.directive:
        return expected, ranked.ranking[0].tool
    # The router breaks a tie by counts, which include the held-out rows.
    return expected, min(entry.tool for entry in ranked.ranking if entry.score == ranked.ranking[0].score)


def _policy(name: str) -> _Policy:
    if name == "learned":
        return lambda row: {row.learned: 1.0} if row.learned else None
    if name == "uniform":
        return lambda row: dict.fromkeys(row.expected, 1 / len(row.expected))
    return lambda row: {name: 1.0} if name in row.expected else None


def _value_of(
    name: str, all_rows: Sequence[_Row], observational: bool, costs: dict[str, float | None]
) -> PolicyValue:
    value = PolicyValue(
        policy="learned" if name == "learned" else "uniform" if name == "uniform" else "fixed",
        tool=None if name in ("learned", "uniform") else name,
        verdict="not enough evidence",
        rows=0,
        effective_sample_size=0.0,
    )
    policy = _policy(name)
    pairs = [(row, shares) for row in all_rows if (shares := policy(row))]
    if not pairs:
        value.advice = "no logged decision offered a candidate that this policy may pick"
        return value
    spent = [(share, costs.get(tool)) for _, shares in pairs for tool, share in shares.items()]
    if all(cost is not None for _, cost in spent):
        value.expected_cost = sum(share * (cost or 0.0) for share, cost in spent) / len(pairs)
    rewards = np.array([row.reward for row, _ in pairs])
    weights = np.array(
        [shares.get(row.tool, 0.0) / (1 if observational else row.propensity or 1) for row, shares in pairs]
    )
    effective = float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
    value.rows, value.effective_sample_size = len(pairs), round(effective, 1)
    # Rare, heavy rows decide these estimates, and a sample may have had fewer of them than its share.
    rarest = 1.0 if observational else float(np.quantile([row.propensity or 1 for row, _ in pairs], 0.02))
    heaviest = max(float(weights.max()), max(max(shares.values()) for _, shares in pairs) / rarest)
    unseen = 1 / max(effective, 1) ** 2 + _UNSEEN_HEAVY_ROWS * (heaviest / len(pairs)) ** 2 * float(
        rewards.var()
    )
    if effective:
        weighted = float(weights @ rewards / weights.sum())
        normalised = _estimate(weighted, weights * (rewards - weighted) / weights.mean(), unseen)
        if observational:
            value.matched = normalised
        else:
            value.snips = normalised
            value.ips = _mean_of(weights * rewards, unseen)
            direct = np.array(
                [sum(share * row.expected[t] for t, share in shares.items()) for row, shares in pairs]
            )
            errors = rewards - np.array([row.expected[row.tool] for row, _ in pairs])
            value.doubly_robust = _mean_of(direct + weights * errors, unseen)
    is_unsupported = weights.mean() < _MIN_MEAN_WEIGHT or _mean_of(weights, unseen).interval[1] < 0.95
    if observational:
        value.verdict = "observational"
        value.advice = "the log has no propensities, so this may reflect which inputs each tool was given"
    elif effective < MIN_EFFECTIVE_ROWS or is_unsupported:
        value.advice = _advice(len(pairs), max(len(row.expected) for row, _ in pairs))
    else:
        value.verdict = "estimated"
    return value


def _mean_of(terms: Column, unseen: float) -> Estimate:
    return _estimate(float(terms.mean()), terms - terms.mean(), unseen)


def _estimate(value: float, deviations: Column, unseen: float) -> Estimate:
    """A normal interval. `unseen` is variance that the sample cannot show, as when its rewards are equal."""
    margin = _Z * sqrt(float(deviations @ deviations) / len(deviations) ** 2 + unseen)
    low, high = (round(min(max(bound, 0.0), 1.0), 6) for bound in (value - margin, value + margin))
    return Estimate(round(value, 6), (low, high))


def _advice(rows: int, candidates: int) -> str:
    """A candidate picked only by exploration gets `exploration / candidates` of the rows."""
    needed = _WANTED_EFFECTIVE_ROWS * candidates
    floor = min(ceil(100 * needed / rows) / 100, 0.5)
    return (
        f"set exploration = {floor:g} for this task in aionis.toml: {ceil(needed / floor):,} such decisions "
        f"give every candidate an effective sample of {_WANTED_EFFECTIVE_ROWS}"
    )
