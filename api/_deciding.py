"""Builds a request from arguments, configuration and memory, and logs the router's decision."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct, field

from aionis._config import CandidateConfig, TaskConfig
from aionis._workspace import Workspace, warn
from aionis.memory.log import Draft
from aionis.memory.reader import names_in
from aionis.memory.records import values
from aionis.memory.records.decisions import Candidate, Decision, Limits, Request
from aionis.memory.records.errors import InputError
from aionis.memory.records.model import Context
from aionis.memory.records.results import BlockedError, Suggestion
from aionis.memory.records.secrets import mask_text, mask_value
from aionis.memory.records.snapshots import Snapshot, TaskRecord
from aionis.pipelines.digest import CANDIDATES as DIGEST_CANDIDATES
from aionis.router.attention_router import decide

DIGEST = "digest"


class Question(Struct, kw_only=True):
    """A caller's arguments, checked. What it leaves open comes from configuration and memory."""

    task: str
    candidates: list[str] | None = None
    context: Context = {}
    text: str | None = None
    prices: dict[str, float] = {}
    limits: dict[str, float] = field(default_factory=dict)
    explore: bool = True
    run_id: str | None = None


def question(
    task: str,
    candidates: str | Iterable[str] | None = None,
    context: Mapping[str, object] | None = None,
    text: str | None = None,
    price: Mapping[str, float] | None = None,
    no_explore: bool = False,
    run_id: str | None = None,
    limits: Mapping[str, float | None] | None = None,
) -> Question:
    # The decision is made from what the log will hold, so that it can be verified.
    text = values.clean_text(text, "text")
    return Question(
        task=values.clean_name(task, "task"),
        candidates=None if candidates is None else values.clean_candidates(candidates),
        context=mask_value(values.clean_context(context)),
        text=text and mask_text(text),
        prices=clean_prices(price),
        limits=clean_limits(limits or {}),
        explore=not no_explore,
        run_id=values.optional_name(run_id, "run_id"),
    )


def clean_prices(prices: Mapping[str, float] | None) -> dict[str, float]:
    pairs = (prices or {}).items()
    return {
        values.clean_name(tool, "a tool"): values.clean_amount(cost, "a price") or 0.0 for tool, cost in pairs
    }


def clean_limits(limits: Mapping[str, float | None]) -> dict[str, float]:
    checked = {name: values.clean_amount(value, name) for name, value in limits.items()}
    return {name: value for name, value in checked.items() if value is not None}


def configured(workspace: Workspace, task: str) -> TaskConfig:
    """A task's configuration, with the built-in candidates where it has them."""
    config = workspace.config.of(task)
    if task != DIGEST:
        return config
    from msgspec.structs import replace

    built_in = {name: CandidateConfig(python=target) for name, target in DIGEST_CANDIDATES.items()}
    for name, own in config.candidates.items():
        is_tuned = name in built_in and own.command is None and own.python is None
        built_in[name] = replace(own, python=built_in[name].python) if is_tuned else own
    return replace(config, candidates=built_in)


def limits_of(config: TaskConfig, given: Mapping[str, float]) -> Limits:
    stated = {
        name: value for name in Limits.__struct_fields__ if (value := getattr(config, name)) is not None
    }
    return Limits(**(stated | dict(given)))


def offer_of(config: TaskConfig, tool: str, prices: Mapping[str, float]) -> Candidate:
    declared = config.candidates.get(tool) or CandidateConfig()
    return Candidate(tool, prices.get(tool, declared.cost), declared.latency)


def request_for(config: TaskConfig, asked: Question, memory: TaskRecord) -> Request:
    tools = asked.candidates or list(config.candidates) or memory.candidates
    return Request(
        candidates=[offer_of(config, tool, asked.prices) for tool in tools],
        context=asked.context,
        text=asked.text,
        limits=limits_of(config, asked.limits),
        explore=asked.explore,
    )


def task_hint(workspace: Workspace, task: str) -> str:
    return values.did_you_mean(task, [*names_in(workspace.layout.policies), *workspace.config.tasks, DIGEST])


def warn_of_slips(workspace: Workspace, memory: TaskRecord, config: TaskConfig, tools: Sequence[str]) -> None:
    """A new name is fine, unless it is very like one in use that the call does not also give."""
    if not memory.ref.events and not config.candidates and (hint := task_hint(workspace, memory.task)):
        warn(f"the task {values.quoted(memory.task)} is new{hint}")
    known = {*memory.candidates, *config.candidates}
    for tool in tools:
        if tool not in known and (hint := values.did_you_mean(tool, known.difference(tools))):
            warn(f"the tool {values.quoted(tool)} is new to {values.quoted(memory.task)}{hint}")


def snapshot_to_decide_from(workspace: Workspace, task: str, dry_run: bool = False) -> Snapshot:
    snapshot = workspace.snapshot(task)
    if task == DIGEST and not snapshot.ref.events:
        from aionis._starter import starter_snapshot

        return starter_snapshot(workspace, dry_run)
    return snapshot


def log_decision(
    workspace: Workspace, snapshot: Snapshot, request: Request, draw: float, run_id: str | None
) -> tuple[str, Decision]:
    decision = decide(snapshot, request, draw)
    decision.run_id = run_id
    return workspace.append([Draft(snapshot.task, decision)])[0].id, decision


def suggestion_of(task: str, decision_id: str | None, decision: Decision) -> Suggestion:
    """Raises BlockedError if no candidate was allowed."""
    shared = {
        name: getattr(decision, name) for name in Suggestion.__struct_fields__ if hasattr(decision, name)
    }
    suggestion = Suggestion(decision_id=decision_id, task=task, **shared)
    if decision.selected_tool is None:
        raise BlockedError(suggestion)
    return suggestion


def suggest(workspace: Workspace, asked: Question, draw: float, dry_run: bool) -> Suggestion:
    task, config = asked.task, configured(workspace, asked.task)
    is_built_in = asked.candidates is None or not DIGEST_CANDIDATES.keys().isdisjoint(asked.candidates)
    snapshot = snapshot_to_decide_from(workspace, task, dry_run) if is_built_in else workspace.snapshot(task)
    request = request_for(config, asked, snapshot)
    tools = [offer.tool for offer in request.candidates]
    if not tools:
        hint = task_hint(workspace, task) or "; pass --candidates, or list them in aionis.toml"
        raise InputError(f"the task {values.quoted(task)} has no candidates{hint}")
    for tool in asked.prices.keys() - tools:
        raise InputError(
            f"{values.quoted(tool)} has a price but is no candidate{values.did_you_mean(tool, tools)}"
        )
    warn_of_slips(workspace, snapshot, config, tools)
    if dry_run:
        return suggestion_of(task, None, decide(snapshot, request, draw))
    return suggestion_of(task, *log_decision(workspace, snapshot, request, draw, asked.run_id))
