"""Gives the attempt loop its picks and its records, and logs how far the delivery has come."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from aionis._config import TaskConfig
from aionis._deciding import (
    Question,
    configured,
    log_decision,
    request_for,
    snapshot_to_decide_from,
    suggestion_of,
    task_hint,
)
from aionis._feedback import Subject, record
from aionis._workspace import Workspace, warn
from aionis.memory.files import locked
from aionis.memory.log import Draft
from aionis.memory.records.decisions import Decision, Request
from aionis.memory.records.errors import AionisError, InputError
from aionis.memory.records.events import Delivery, DeliveryState, Outcome, new_id
from aionis.memory.records.inspections import Feedback, Run
from aionis.memory.records.results import Attempt
from aionis.memory.records.snapshots import Snapshot
from aionis.memory.records.values import clean_text, did_you_mean, quoted
from aionis.pipelines.attempts import Job, Turn, features_of, python_command, run_attempts
from aionis.pipelines.digest import CANDIDATES as DIGEST_CANDIDATES
from aionis.pipelines.processes import Sink, shell_command
from aionis.router.attention_router import decide, rank

_USES_INPUT = re.compile(r"\$(?:IN\b|\{IN\})")


class RunOptions(Struct, kw_only=True):
    input: Path | None = None
    output: Path | None = None
    attempts: int | None = None
    check_command: str | None = None
    timeout: float | None = None
    dry_run: bool = False


def _writer(descriptor: int) -> Sink:
    def write(data: bytes) -> None:
        try:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"cannot pass on the child's output: {error.strerror}") from None

    return write


def job_for(workspace: Workspace, config: TaskConfig, asked: Question, options: RunOptions) -> Job:
    """Configured commands run in the folder of aionis.toml, wherever `run` is called from."""
    project = path.parent if (path := workspace.config_path) else workspace.folder
    commands = {
        tool: python_command(found.python, project)
        if found.python
        else shell_command(found.command or "", project)
        for tool, found in config.candidates.items()
        if found.python or found.command
    }
    for tool in asked.candidates or ():
        if tool not in commands:
            hint = did_you_mean(tool, commands) or "; give it one in aionis.toml"
            raise InputError(f"the candidate {quoted(tool)} of {quoted(asked.task)} has no command{hint}")
    if not commands:
        hint = (
            task_hint(workspace, asked.task) or f"; add [tasks.{asked.task}.candidates.NAME] to aionis.toml"
        )
        raise InputError(f"the task {quoted(asked.task)} has no candidate with a command{hint}")
    check = shell_command(config.check, project) if config.check else None
    return Job(
        task=asked.task,
        commands={tool: commands[tool] for tool in asked.candidates or commands},
        check=shell_command(options.check_command, workspace.folder) if options.check_command else check,
        timeout=options.timeout or config.timeout,
        input=options.input,
        output=options.output and options.output.absolute(),
        text=asked.text,
        stdout=_writer(1),
        stderr=_writer(2),
    )


@contextmanager
def _readable(source: Path | None) -> Iterator[Path | None]:
    """An input that every attempt can read from its start. Standard input and pipes are copied once."""
    if source is None or (str(source) != "-" and (source.is_file() or source.is_dir())):
        if source and not os.access(source, os.R_OK):
            raise InputError(f"cannot read the input {source}: permission denied")
        yield source and source.absolute()
        return
    with TemporaryDirectory(prefix="aionis-input-") as scratch:
        try:
            with (
                open(0 if str(source) == "-" else source, "rb", closefd=str(source) != "-") as stream,
                Path(scratch, "input").open("wb") as copy,
            ):
                shutil.copyfileobj(stream, copy)
        except OSError as error:
            raise InputError(f"cannot read the input {source}: {error.strerror}") from None
        yield Path(scratch, "input")


def _check_input(job: Job) -> None:
    """A caller's slip must not be recorded as every candidate's failure."""
    lines = [command.argv[-1] for command in job.commands.values()]
    is_digest = all(line in DIGEST_CANDIDATES.values() for line in lines)
    if job.input is None and (is_digest or all(map(_USES_INPUT.search, lines))):
        raise InputError(f"the candidates of {quoted(job.task)} read a file; pass --input FILE")
    if is_digest and job.input and job.input.is_dir():
        raise InputError(f"{job.input} is a folder; pass one document as --input")


def run(workspace: Workspace, asked: Question, options: RunOptions, draw: Callable[[], float]) -> Run:
    config = configured(workspace, asked.task)
    job = job_for(workspace, config, asked, options)
    if job.output and not os.access(job.output if job.output.exists() else job.output.parent, os.W_OK):
        raise InputError(
            f"cannot write the output {job.output}; check that its folder exists and is writable"
        )
    _check_input(job)
    with _readable(job.input) as job.input:
        asked.context = dict(sorted((features_of(job.input) | asked.context).items()))
        asked.candidates = list(job.commands)
        if options.dry_run:
            snapshot = snapshot_to_decide_from(workspace, asked.task, dry_run=True)
            pick = suggestion_of(
                asked.task, None, decide(snapshot, request_for(config, asked, snapshot), draw())
            )
            return Run(run_id=None, task=asked.task, decision_id=None, selected_tool=pick.selected_tool or "")
        kept_input = job.input if job.input == (options.input and options.input.absolute()) else None
        return _Delivery(workspace, config, asked, options, draw, kept_input).run(job)


class _Delivery:
    def __init__(
        self,
        workspace: Workspace,
        config: TaskConfig,
        asked: Question,
        options: RunOptions,
        draw: Callable[[], float],
        kept_input: Path | None,
    ) -> None:
        self._workspace, self._config, self._asked, self._draw = workspace, config, asked, draw
        self._most = options.attempts or config.attempts or 1
        self._input = clean_text(kept_input and str(kept_input), "input")
        self._learn = workspace.learns_at_once
        self._id = new_id()
        self._run_id = asked.run_id or self._id
        self._decisions: dict[str, Decision] = {}
        self._feedback: list[Feedback] = []
        self._artifacts: list[str] = []

    def run(self, job: Job) -> Run:
        workspace, lock = self._workspace, self._workspace.layout.lock_of_delivery(self._id)
        workspace.create()
        sys.stdout.flush()
        # The lock shows `runs` that this process lives. Its file outlasts a kill, and so shows that too.
        with workspace.guarded(), locked(lock):
            self._announce("running")
            try:
                attempts = run_attempts(job, self._pick, self._record)
            except BaseException as error:
                with suppress(AionisError):
                    self._announce(
                        "persist_failed", "BLOCKED" if hasattr(error, "suggestion") else "RUN_ERROR"
                    )
                    lock.unlink()
                raise
            last = attempts[-1]
            if job.output and last.exit_status == 0:
                self._artifacts.append(f"output:{clean_text(str(job.output), 'output')}")
            self._announce("persisted")
            lock.unlink()
        return Run(
            run_id=self._run_id,
            task=job.task,
            decision_id=last.decision_id,
            selected_tool=last.tool,
            outcome=last.outcome,
            exit_code=last.exit_status,
            attempts=attempts,
            traces=[given.trace for given in self._feedback if given.trace],
            changes=[change for given in self._feedback for change in given.changes],
        )

    def _announce(self, state: DeliveryState, reason_code: str | None = None) -> None:
        delivery = Delivery(
            delivery_id=self._id,
            run_id=self._run_id,
            state=state,
            reason_code=reason_code,
            artifact_refs=self._artifacts,
        )
        self._workspace.append([Draft(self._asked.task, delivery)])

    def _request(self, snapshot: Snapshot, attempts: Sequence[Attempt]) -> Request:
        """A cost limit holds for the whole call, so each attempt has what the earlier ones left."""
        request = request_for(self._config, self._asked, snapshot)
        request.tried = [attempt.tool for attempt in attempts]
        if request.limits.max_cost is not None:
            spent = sum(self._cost_of(attempt) for attempt in attempts)
            request.limits.max_cost = max(round(request.limits.max_cost - spent, 12), 0.0)
        return request

    def _cost_of(self, attempt: Attempt) -> float:
        entry = self._decisions[attempt.decision_id].entry_of(attempt.tool)
        return attempt.cost if attempt.cost is not None else (entry and entry.expected_cost) or 0.0

    def _pick(self, attempts: Sequence[Attempt]) -> Turn | None:
        snapshot = snapshot_to_decide_from(self._workspace, self._asked.task)
        request = self._request(snapshot, attempts)
        if attempts:
            ranked, fallback = rank(snapshot, request), self._decisions[attempts[-1].decision_id].fallback
            is_extra = len(attempts) >= self._most
            if not ranked.ranking or (is_extra and ranked.ranking[0].tool != fallback):
                return None
        decision_id, decision = log_decision(self._workspace, snapshot, request, self._draw(), self._run_id)
        self._decisions[decision_id] = decision
        self._artifacts.append(f"decision:{decision_id}")
        pick = suggestion_of(self._asked.task, decision_id, decision)
        for notice in pick.warnings:
            warn(f"{notice.tool}: {notice.reason}")
        # An applied fallback earns one attempt beyond the limit.
        left = self._most - len(attempts) - 1 + (pick.fallback is not None)
        return Turn(decision_id, pick.selected_tool or "", is_last=left <= 0 or len(pick.ranking) == 1)

    def _record(self, attempt: Attempt) -> None:
        if attempt.step == "execute" and attempt.exit_status in self._config.neutral_exit_codes:
            attempt.outcome = "neutral"
        self._announce("finalizing")
        subject = Subject(self._asked.task, self._decisions[attempt.decision_id], attempt.decision_id)
        given = Outcome(
            outcome=attempt.outcome,
            reward=attempt.reward,
            cost=attempt.cost,
            duration=attempt.duration,
            error=attempt.error,
            step=attempt.step,
            exit_status=attempt.exit_status,
            input=self._input,
        )
        recorded = record(self._workspace, subject, subject.complete(given), None, self._learn)
        attempt.event_id = recorded.event_id
        self._feedback.append(recorded)
        self._artifacts.append(f"outcome:{recorded.event_id}")
