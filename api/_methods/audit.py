"""Looking back: explanations, failures, health, the log, and evaluations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from aionis._deciding import clean_limits, clean_prices
from aionis._methods.base import Base, PathLike, optional_path, paths_of, reader_of
from aionis.memory.records.decisions import Limits
from aionis.memory.records.events import BODY_TYPES
from aionis.memory.records.values import (
    clean_candidates,
    clean_choice,
    clean_count,
    clean_name,
    optional_name,
)

if TYPE_CHECKING:
    from aionis.memory.records.audits import Explanation, LogPage, Runs, Status
    from aionis.memory.records.estimates import PolicyEvaluation, Report
    from aionis.memory.records.failures import Failures, Regressions
    from aionis.memory.records.replays import Replay


class AuditMethods(Base):
    def explain(self, decision_id: str, *, verify: bool = False) -> Explanation:
        """Why a decision went as it did. `verify` recomputes it from the log as it then stood."""
        from aionis._auditing import explain

        return explain(self._workspace, clean_name(decision_id, "the decision's id"), verify)

    def failures(self, task: str | None = None, *, members: bool = False, traces: bool = False) -> Failures:
        """Clusters of failures, and the interventions that they propose."""
        from aionis._failures import failures

        return failures(self._workspace, optional_name(task, "task"), members, traces)

    def status(self) -> Status:
        """Where the store is, how well it predicts, and what care it needs."""
        from aionis._auditing import status

        return status(self._workspace)

    def runs(self, run_id: str | None = None, *, limit: int = 50) -> Runs:
        """How far each `run` came, newest first."""
        from aionis._auditing import runs

        return runs(self._workspace, optional_name(run_id, "run_id"), clean_count(limit, "limit"))

    def log(
        self,
        *,
        cursor: str | None = None,
        limit: int = 50,
        task: str | None = None,
        kind: str | None = None,
        run_id: str | None = None,
        agent: str | None = None,
        team: str | None = None,
    ) -> LogPage:
        """The latest events, or those after a cursor. The cursor "0" is the start."""
        from aionis._event_stream import Filter, page

        wanted = Filter(
            reader=reader_of(agent, team),
            task=optional_name(task, "task"),
            kind=None if kind is None else clean_choice(kind, "kind", tuple(BODY_TYPES)),
            run_id=optional_name(run_id, "run_id"),
        )
        return page(
            self._workspace, None if cursor is None else str(cursor), clean_count(limit, "limit"), wanted
        )

    def eval_replay(
        self,
        *tables: PathLike | Iterable[PathLike],
        seeds: int = 5,
        learn_every: int = 25,
        max_cost: float | None = None,
        budget: float | None = None,
        cost_weight: float | None = None,
        price: Mapping[str, float] | None = None,
    ) -> Replay:
        """Play tables of every candidate's outcomes through the router. It uses no store."""
        from aionis.eval.replay import replay_tables

        limits = clean_limits({"max_cost": max_cost, "budget": budget, "cost_weight": cost_weight})
        return replay_tables(
            paths_of(tables, "table"),
            seeds=seeds,
            learn_every=learn_every,
            limits=Limits(**limits),
            prices=clean_prices(price),
            advance=lambda done, total: self._workspace.progress("replaying", done, total),
        )

    def eval_policy(
        self,
        task: str,
        *,
        policy: str | Iterable[str] | None = None,
        max_cost: float | None = None,
        budget: float | None = None,
        cost_weight: float | None = None,
    ) -> PolicyEvaluation:
        """What "learned", "uniform" or a fixed tool would have earned. The limits bind the learned policy."""
        from aionis._evaluating import evaluate_policy

        limits = clean_limits({"max_cost": max_cost, "budget": budget, "cost_weight": cost_weight})
        policies = clean_candidates(policy) if policy else None
        return evaluate_policy(self._workspace, clean_name(task, "task"), policies, limits)

    def eval_regressions(self, task: str, *, limit: int = 50, output: PathLike | None = None) -> Regressions:
        """Hard cases, sampled across the failure clusters."""
        from aionis._evaluating import regressions

        task, limit = clean_name(task, "task"), clean_count(limit, "limit")
        return regressions(self._workspace, task, limit, optional_path(output, "output"))

    def report(
        self,
        task: str | None = None,
        *,
        format: str = "html",
        output: PathLike | None = None,
        agent: str | None = None,
        team: str | None = None,
    ) -> Report:
        """One self-contained HTML page, or Markdown."""
        from aionis._reporting import report

        task, style = optional_name(task, "task"), clean_choice(format, "format", ("html", "markdown"))
        return report(self._workspace, task, style, optional_path(output, "output"), reader_of(agent, team))
