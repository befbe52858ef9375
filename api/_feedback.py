"""Records an outcome: append it to the log, then let the optimizer fold it."""

from msgspec import Struct
from msgspec.structs import replace

from aionis._deciding import configured, warn_of_slips
from aionis._workspace import Workspace, warn
from aionis.memory.index import Index
from aionis.memory.log import Draft
from aionis.memory.lookup import find_event
from aionis.memory.records.decisions import Decision
from aionis.memory.records.errors import InputError, StoreError
from aionis.memory.records.events import Event, Outcome, PolicyChange, Settled
from aionis.memory.records.inspections import Feedback
from aionis.memory.records.secrets import mask_text
from aionis.memory.records.values import quoted
from aionis.optimize.settling import merged, settled_as
from aionis.router.contracts import Contracts

# What says which call an outcome is of. Each feedback repeats it, so that any one can be undone alone.
_IDENTITY = ("tool", "context", "text", "candidates", "run_id", "decision")
_FORECAST = ("propensity", "predicted", "budget", "expected_cost", "overridden")
_FILE_KEYS = ("file_path", "target_files")


class Subject(Struct):
    """What the log already holds on a call."""

    task: str
    decision: Decision | None = None
    decision_id: str | None = None
    earlier: Settled | None = None

    def complete(self, given: Outcome) -> Outcome:
        """The feedback, with what its decision or earlier feedback says of the call."""
        known = Outcome()
        if self.earlier:
            known = Outcome(**{name: getattr(self.earlier.outcome, name) for name in _IDENTITY + _FORECAST})
        elif self.decision:
            known = _forecast_of(self.decision)
        outcome = merged(known, replace(given, decision=self.decision_id or known.decision))
        if self.decision and outcome.tool != self.decision.selected_tool:
            return replace(outcome, overridden=True, propensity=None, predicted=None, expected_cost=None)
        return outcome


def _forecast_of(decision: Decision) -> Outcome:
    request, entry = decision.request, decision.entry_of(decision.selected_tool)
    allowed = {found.tool for found in decision.ranking}
    return Outcome(
        tool=decision.selected_tool,
        context=request.context or None,
        text=request.text,
        candidates=[offer.tool for offer in request.candidates if offer.tool in allowed] or None,
        run_id=decision.run_id,
        propensity=decision.propensity,
        predicted=entry.expected_reward if entry else None,
        budget=request.limits.budget,
        expected_cost=entry.expected_cost if entry else None,
    )


def subject_of_decision(index: Index, event: Event) -> Subject:
    task = event.task or ""
    return Subject(task, event.read(Decision), event.id, settled_as(index, task, "decision", event.id))


def _find_subject(workspace: Workspace, task: str | None, given: Outcome) -> Subject:
    prefix, key = given.decision, given.key
    if prefix is not None:
        subject = workspace.query(
            lambda at: subject_of_decision(at, find_event(at, prefix, "decision", ["decision"])),
            before_write=True,
        )
        if task not in (None, subject.task):
            raise InputError(
                f"that decision is of the task {quoted(subject.task)}, not {quoted(task)}; leave out TASK"
            )
        return subject
    if task is None:
        raise InputError("name the TASK, or pass --decision")
    if key is not None:
        return Subject(
            task,
            earlier=workspace.query(lambda index: settled_as(index, task, "key", key), before_write=True),
        )
    return Subject(task)


def feedback(
    workspace: Workspace, task: str | None, given: Outcome, actor: str | None, learn: bool
) -> Feedback:
    if given.outcome is not None and given.reward is not None:
        raise InputError("give --outcome or --reward, not both")
    learn = workspace.learns_at_once and learn
    subject = _find_subject(workspace, task, given)
    outcome = subject.complete(given)
    is_correction = subject.earlier is not None or (subject.decision is not None and given.tool is not None)
    if given.outcome is None and given.reward is None:
        if given.error is not None and (subject.earlier is None or subject.earlier.outcome.value is None):
            outcome.outcome = "negative"
        elif given.cost is None and given.duration is None and not is_correction:
            raise InputError("give --outcome, --reward or --cost")
    if outcome.tool is None and outcome.key is None:
        raise InputError(
            "name the tool that was used, with --tool" + ("" if subject.decision else ", or pass --decision")
        )
    workspace.create()
    if outcome.tool is None:
        warn(f"no outcome has the key {quoted(outcome.key)} yet; this counts once one names its tool")
    elif subject.earlier is None and given.tool is not None:
        memory, tools = workspace.task_record(subject.task), [outcome.tool, *(outcome.candidates or ())]
        warn_of_slips(workspace, memory, configured(workspace, subject.task), list(dict.fromkeys(tools)))
    return record(workspace, subject, outcome, actor, learn)


def record(
    workspace: Workspace, subject: Subject, outcome: Outcome, actor: str | None, learn: bool
) -> Feedback:
    if outcome.files is None and outcome.context:
        named = (str(outcome.context.get(key, "")).split(",") for key in _FILE_KEYS)
        outcome.files = list(dict.fromkeys(name.strip() for names in named for name in names if name)) or None
    outcome.error = outcome.error and mask_text(outcome.error)
    earlier = subject.earlier
    if earlier and merged(earlier.outcome, outcome) == earlier.outcome:
        event_id, settled = earlier.id, earlier
    else:
        event = workspace.append([Draft(subject.task, outcome, actor)])[0]
        event_id, settled = event.id, Settled(event.id, event.time, event.read(Outcome))
        if earlier:
            settled = Settled(earlier.id, earlier.time, merged(earlier.outcome, settled.outcome))
    changes: list[PolicyChange] = []
    policy = None
    try:
        if learn:
            changes = workspace.learn().changes
        if outcome.tool:
            policy = Contracts(workspace.layout, workspace.task_record(subject.task)).policy_memory(
                outcome.tool
            )
    except StoreError as error:
        # An error now would make the caller send again what is already stored.
        warn(f"the outcome is stored, but waits for `aionis learn`: {error}")
        learn = False
    trace = None
    if settled.outcome.is_failure:
        from aionis.interventions.traces import trace_of

        trace = trace_of(subject.task, settled, subject.decision)
    return Feedback(
        event_id=event_id,
        task=subject.task,
        tool=outcome.tool,
        decision_id=outcome.decision,
        learned=learn,
        policy_memory=policy,
        changes=changes,
        trace=trace,
    )
