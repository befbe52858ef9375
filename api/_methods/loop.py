"""The main loop: suggest, run, feedback, learn, inspect, review, govern."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, get_args

from aionis._deciding import question, suggest
from aionis._methods.base import Base, PathLike, optional_path, path_of, reader_of
from aionis.memory.records import values
from aionis.memory.records.errors import InputError
from aionis.memory.records.events import Outcome, Trust, Verdict
from aionis.memory.records.limits import KEPT_ERROR_CHARS
from aionis.memory.records.results import Learning, Suggestion

if TYPE_CHECKING:
    from aionis.memory.records.failures import CaseReplay
    from aionis.memory.records.inspections import Feedback, Governed, Inspection, Run
    from aionis.memory.records.policies import Review

Names = str | Iterable[str]


class LoopMethods(Base):
    def suggest(
        self,
        task: str,
        *,
        candidates: Names | None = None,
        context: Mapping[str, object] | None = None,
        text: str | None = None,
        no_explore: bool = False,
        max_cost: float | None = None,
        budget: float | None = None,
        max_latency: float | None = None,
        cost_weight: float | None = None,
        price: Mapping[str, float] | None = None,
        run_id: str | None = None,
        dry_run: bool = False,
    ) -> Suggestion:
        """Rank the candidates, pick one and log the decision. Raises NoCandidateError if none is allowed."""
        limits = {
            "max_cost": max_cost,
            "budget": budget,
            "max_latency": max_latency,
            "cost_weight": cost_weight,
        }
        asked = question(task, candidates, context, text, price, no_explore, run_id, limits)
        return suggest(self._workspace, asked, self._draw(), dry_run)

    def run(
        self,
        task: str,
        *,
        input: PathLike | None = None,
        output: PathLike | None = None,
        attempts: int | None = None,
        check_command: str | None = None,
        timeout: float | None = None,
        candidates: Names | None = None,
        context: Mapping[str, object] | None = None,
        text: str | None = None,
        no_explore: bool = False,
        max_cost: float | None = None,
        budget: float | None = None,
        max_latency: float | None = None,
        cost_weight: float | None = None,
        price: Mapping[str, float] | None = None,
        run_id: str | None = None,
        dry_run: bool = False,
    ) -> Run:
        """Pick, execute, check and record. The child writes to this process's stdout and stderr."""
        from aionis._running import RunOptions, run

        limits = {
            "max_cost": max_cost,
            "budget": budget,
            "max_latency": max_latency,
            "cost_weight": cost_weight,
        }
        asked = question(task, candidates, context, text, price, no_explore, run_id, limits)
        options = RunOptions(
            input=optional_path(input, "input"),
            output=optional_path(output, "output"),
            attempts=None if attempts is None else values.clean_count(attempts, "attempts"),
            check_command=check_command,
            timeout=_seconds(timeout),
            dry_run=dry_run,
        )
        return run(self._workspace, asked, options, self._draw)

    def run_cases(
        self,
        task: str,
        cases: PathLike,
        *,
        candidates: Names | None = None,
        check_command: str | None = None,
        timeout: float | None = None,
    ) -> CaseReplay:
        """`run --cases`: try every candidate on a set from `eval regressions`. Nothing is recorded."""
        from aionis._cases import replay_cases
        from aionis._running import RunOptions

        options = RunOptions(check_command=check_command, timeout=_seconds(timeout))
        return replay_cases(self._workspace, question(task, candidates), path_of(cases, "cases"), options)

    def feedback(
        self,
        task: str | None = None,
        *,
        tool: str | None = None,
        decision: str | None = None,
        outcome: str | None = None,
        reward: float | None = None,
        candidates: Names | None = None,
        context: Mapping[str, object] | None = None,
        text: str | None = None,
        cost: float | None = None,
        duration: float | None = None,
        error: str | None = None,
        step: str | None = None,
        exit_status: int | None = None,
        file: Names | None = None,
        note: str | None = None,
        run_id: str | None = None,
        key: str | None = None,
        actor: str | None = None,
        trust: str | None = None,
        no_learn: bool = False,
    ) -> Feedback:
        """Record an outcome. More feedback on one decision or key replaces only the fields that it gives."""
        from aionis._feedback import feedback

        given = Outcome(
            tool=values.optional_name(tool, "tool"),
            decision=values.optional_name(decision, "decision"),
            outcome=None if outcome is None else values.clean_choice(outcome, "outcome", get_args(Verdict)),
            reward=values.clean_amount(reward, "reward", 1),
            candidates=None if candidates is None else values.clean_candidates(candidates),
            context=values.clean_context(context) or None,
            text=values.clean_text(text, "text"),
            cost=values.clean_amount(cost, "cost"),
            duration=values.clean_amount(duration, "duration"),
            error=values.clean_text(error, "error", KEPT_ERROR_CHARS),
            step=values.optional_name(step, "step"),
            exit_status=None
            if exit_status is None
            else values.clean_count(exit_status, "exit_status", -(2**31)),
            files=values.clean_texts(file, "file") or None,
            note=values.clean_text(note, "note", KEPT_ERROR_CHARS),
            run_id=values.optional_name(run_id, "run_id"),
            key=values.optional_name(key, "key"),
            trust=None if trust is None else values.clean_choice(trust, "trust", get_args(Trust)),
        )
        task, actor = values.optional_name(task, "task"), values.optional_name(actor, "actor")
        return feedback(self._workspace, task, given, actor, not no_learn)

    def learn(self, *, rebuild: bool = False) -> Learning:
        """One slow-loop step. `rebuild` derives all of memory from the log again."""
        if not self._workspace.exists:
            return Learning(events=0, snapshot={}, changes=[])
        learned = self._workspace.learn(restore="missing", rebuild=rebuild)
        return Learning(events=learned.events, snapshot=learned.snapshots, changes=learned.changes)

    def inspect(
        self,
        task: str | None = None,
        *,
        candidates: Names | None = None,
        context: Mapping[str, object] | None = None,
        text: str | None = None,
        agent: str | None = None,
        team: str | None = None,
    ) -> Inspection:
        """The scope at a glance, or one task in depth."""
        from aionis._inspecting import inspect_scope, inspect_task

        if task is not None:
            return inspect_task(
                self._workspace, question(task, candidates, context, text), reader_of(agent, team)
            )
        if candidates or context or text:
            raise InputError("candidates, context and text describe a call to one task; name the task")
        return inspect_scope(self._workspace, reader_of(agent, team))

    def review(
        self,
        task: str | None = None,
        *,
        apply: bool = False,
        candidates: Names | None = None,
        context: Mapping[str, object] | None = None,
        text: str | None = None,
        actor: str | None = None,
        agent: str | None = None,
        team: str | None = None,
    ) -> Review:
        """What to retire or reactivate. `apply` does so, but never against a person's retire or pin."""
        from aionis._reviewing import review

        asked = None if task is None else question(task, candidates, context, text)
        return review(
            self._workspace, asked, reader_of(agent, team), apply, values.optional_name(actor, "actor")
        )

    def govern(
        self,
        action: str,
        target: str,
        tool: str | None = None,
        *,
        reason: str | None = None,
        actor: str | None = None,
        agent: str | None = None,
        team: str | None = None,
        force: bool = False,
    ) -> Governed:
        """`retire`, `reactivate` or `pin` an id, or a task and a tool; `apply` a fix; `undo` an event."""
        from aionis._governing import ACTIONS, Signature, govern

        names = [values.clean_name(target, "the target"), *filter(None, [values.optional_name(tool, "tool")])]
        signature = Signature(
            values.optional_name(actor, "actor"), values.clean_text(reason, "reason", KEPT_ERROR_CHARS)
        )
        action = values.clean_choice(action, "the action", ACTIONS)
        return govern(self._workspace, action, names, signature, reader_of(agent, team), force)


def _seconds(timeout: float | None) -> float | None:
    if (seconds := values.clean_amount(timeout, "timeout", 1e9)) == 0:
        raise InputError("timeout must be above 0 seconds; leave it out for no limit")
    return seconds
