"""Reads the log for `explain`, `status` and `runs`."""

from itertools import islice

from msgspec.structs import asdict

from aionis._workspace import Workspace
from aionis.memory.files import is_abandoned
from aionis.memory.index import Index, link
from aionis.memory.lookup import find_event
from aionis.memory.records import audits
from aionis.memory.records.decisions import Decision
from aionis.memory.records.errors import NotFoundError
from aionis.memory.records.events import Delivery, Event, Outcome, Prior, Tombstone, now
from aionis.memory.records.model import MODEL_VERSION
from aionis.memory.records.values import quoted
from aionis.optimize.settling import settled_as
from aionis.router import explanations, health

_PROBABILITY_TOLERANCE = 1e-3


def explain(workspace: Workspace, prefix: str, verify: bool) -> audits.Explanation:
    return workspace.query(
        lambda index: _explain(index, find_event(index, prefix, "decision", ["decision"]), verify)
    )


def _explain(index: Index, event: Event, verify: bool) -> audits.Explanation:
    task, decision = event.task or "", event.read(Decision)
    settled, trace = settled_as(index, task, "decision", event.id), None
    if settled and settled.outcome.is_failure:
        from aionis.interventions.traces import trace_of

        trace = trace_of(task, settled, decision)
    verified, reason = _verify(index, event, decision) if verify else (None, "not checked; pass --verify")
    stages = audits.Stages(
        perceive=decision.request,
        adjudicate=audits.Adjudication(
            **{name: getattr(decision, name) for name in audits.Adjudication.__struct_fields__}
        ),
        act=audits.Action(
            selected_tool=decision.selected_tool, propensity=decision.propensity, draw=decision.draw
        ),
        persist=audits.Receipt(event_id=event.id, origin=event.origin, seq=event.seq, time=event.time),
        trace=audits.Aftermath(outcome=settled.outcome if settled else None, failure_trace=trace),
    )
    return audits.Explanation(
        decision_id=event.id,
        task=task,
        selected_tool=decision.selected_tool,
        guardrail_decision=decision.guardrail_decision,
        reason_code=decision.reason_code,
        decision_card=explanations.decision_card(index.log.layout, task, decision),
        epistemic=explanations.epistemic(decision),
        impact_lens=explanations.impact(decision),
        attended=_remembered(index, decision),
        ranking=decision.ranking,
        interventions=decision.interventions,
        snapshot=decision.snapshot,
        stages=stages,
        verified=verified,
        verified_reason=reason,
    )


def _remembered(index: Index, decision: Decision) -> list[audits.Remembered]:
    episodes = [audits.Remembered(**asdict(seen)) for seen in decision.attended]
    events = index.with_ids([episode.event_id for episode in episodes])
    for episode in episodes:
        if event := events.get(episode.event_id):
            episode.time, episode.is_prior = event.time, event.kind == "prior"
            episode.context = (event.read(Prior) if episode.is_prior else event.read(Outcome)).context
    return episodes


def _verify(index: Index, event: Event, logged: Decision) -> tuple[bool | None, str]:
    from aionis.optimize.constraint_optimizer import snapshot_behind
    from aionis.router.attention_router import decide

    ref = logged.snapshot
    if ref.model_version != MODEL_VERSION:
        return None, f"it was made by model version {ref.model_version}, and this release has {MODEL_VERSION}"
    snapshot = snapshot_behind(index, event, ref)
    if (snapshot.ref.events, snapshot.ref.digest) != (ref.events, ref.digest):
        erased = sum(len(tombstone.read(Tombstone).ids) for tombstone in index.of_kind("forget"))
        cause = f"{erased:,} events have been forgotten" if erased else "sync the stores that hold the rest"
        return (
            None,
            f"it read {ref.events:,} events, and this log gives {snapshot.ref.events:,} that differ; {cause}",
        )
    again = decide(snapshot, logged.request, logged.draw)
    gaps = [
        max(abs(old.probability - new.probability), abs(old.expected_reward - new.expected_reward))
        for old in logged.ranking
        if (new := again.entry_of(old.tool))
    ]
    if (again.selected_tool, len(gaps), len(again.ranking)) != (
        logged.selected_tool,
        *[len(logged.ranking)] * 2,
    ):
        return (
            False,
            f"recomputed from {ref.events:,} events, it picks {again.selected_tool} of {len(again.ranking)}",
        )
    gap = max([*gaps, abs((again.propensity or 0) - (logged.propensity or 0))])
    if gap > _PROBABILITY_TOLERANCE:
        return False, f"recomputed from {ref.events:,} events, its figures differ by up to {gap:.4f}"
    return True, f"recomputed from the {ref.events:,} events that it read: the same ranking and pick"


def status(workspace: Workspace) -> audits.Status:
    records, layout, moment = workspace.task_records(), workspace.layout, now()

    def look(index: Index) -> tuple[audits.Persistence, int]:
        total, backlog, latest = index.count(), index.backlog(), index.latest()
        parts = {
            "log": layout.log,
            "memory": layout.memory,
            "journal": layout.journal,
            "evidence": layout.evidence,
        }
        persistence = audits.Persistence(
            source="log",
            generated_at=moment,
            last_distill_at=max((record.updated_at or "" for record in records), default="") or None,
            checkpoint=total - backlog,
            total_entries=total,
            backlog=backlog,
            last_write_source=latest.kind if latest else None,
            sources=[audits.Source(name, str(path)) for name, path in parts.items() if path.exists()],
        )
        return persistence, index.progress.damaged_lines

    persistence, damaged_lines = workspace.query(look)
    kernel = health.self_kernel(records, damaged_lines, moment)
    level, maintenance = health.maintenance_for(kernel, persistence.backlog)
    return audits.Status(
        store=str(layout.store),
        tenant=layout.tenant,
        scope=layout.scope,
        tasks=len(records),
        self_kernel=kernel,
        persistence=persistence,
        maintenance_decision=level,
        maintenance=maintenance,
    )


def runs(workspace: Workspace, run_id: str | None, limit: int) -> audits.Runs:
    def latest(index: Index) -> list[Event]:
        events = index.of_kind("delivery")
        if run_id is not None:
            exact = [event for _, event in reversed(index.linked_by(link(None, "run", run_id)))]
            events = (
                iter(exact) if exact else (e for e in events if e.read(Delivery).run_id.startswith(run_id))
            )
        seen: dict[str, Event] = {}
        firsts = (
            event for event in events if seen.setdefault(event.read(Delivery).delivery_id, event) is event
        )
        return list(islice(firsts, limit))

    # A run logs its end before it lets go of its lock, so the locks are looked at first.
    with workspace.guarded():
        dead = {path for path in workspace.layout.locks.glob("run-*.lock") if is_abandoned(path)}
    records = []
    for event in workspace.query(latest):
        delivery = event.read(Delivery)
        state, reason_code = delivery.state, delivery.reason_code
        lock = workspace.layout.lock_of_delivery(delivery.delivery_id)
        if state in ("running", "finalizing") and lock in dead and is_abandoned(lock):
            state, reason_code = "persist_failed", "PROCESS_DIED"
        records.append(
            audits.RunRecord(
                run_id=delivery.run_id,
                task=event.task or "",
                state=state,
                updated_at=event.time,
                persisted_at=event.time if state == "persisted" else None,
                reason_code=reason_code,
                artifact_refs=delivery.artifact_refs,
            )
        )
    if run_id is not None and not records:
        raise NotFoundError(f"no run has the id {quoted(run_id)} in this scope; see `aionis runs`")
    return audits.Runs(records)
