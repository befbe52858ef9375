"""Structured failure traces: ours are built from the log on demand, and outside ones are kept whole."""

from collections.abc import Iterator
from typing import Any

import msgspec

from aionis.memory.records.decisions import Decision
from aionis.memory.records.errors import InputError
from aionis.memory.records.events import Settled

SCHEMA_VERSION = 1
_SECTIONS = ("system_state", "decision_trace", "memory_state", "evaluation", "failure_annotation")


def trace_of(task: str, settled: Settled, decision: Decision | None) -> dict[str, Any] | None:
    """A failure's trace, as `trace.schema.json` describes it. An imported trace keeps its own keys."""
    outcome = settled.outcome
    if not outcome.is_failure:
        return None
    from aionis.interventions.error_shapes import shape_of

    ours: dict[str, Any] = {
        "schema_version": SCHEMA_VERSION,
        "episode_id": settled.id,
        "timestamp": settled.time,
        "task": {"name": task, "input": outcome.text or outcome.input, "context": outcome.context or {}},
        "system_state": {"run_id": outcome.run_id, "limits": decision and decision.request.limits},
        "decision_trace": {
            "decision_id": outcome.decision,
            "selected_tool": outcome.tool,
            "candidates": outcome.candidates or [],
            "propensity": outcome.propensity,
            "expected_reward": outcome.predicted,
            "reason_code": decision and decision.reason_code,
        },
        "execution_trace": [
            {
                "tool": outcome.tool,
                "step": outcome.step,
                "exit_status": outcome.exit_status,
                "duration": outcome.duration,
                "error": outcome.error,
            }
        ],
        "memory_state": {
            "snapshot": decision and decision.snapshot,
            "attended": decision.attended if decision else [],
            "interventions": decision.interventions if decision else [],
        },
        "evaluation": {"outcome": "negative", "reward": outcome.value, "cost": outcome.cost},
        "failure_annotation": {
            "error": outcome.error,
            "signature": outcome.error and shape_of(outcome.error),
        },
    }
    return dict(msgspec.to_builtins(ours)) | (outcome.trace or {})


def plain_rows(trace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """An outside trace as a plain outcome row. Only its id, time and input are required."""
    version = trace.get("schema_version", SCHEMA_VERSION)
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise InputError(
            f"it is a trace of version {version}, but this release reads {SCHEMA_VERSION}; upgrade"
        )
    task = trace.get("task")
    if not (
        trace.get("episode_id") and trace.get("timestamp") and isinstance(task, dict) and "input" in task
    ):
        raise InputError("a trace needs episode_id, timestamp and task.input")
    system, decision, _, evaluation, annotation = (_last_object(trace.get(name)) for name in _SECTIONS)
    step = _last_object(trace.get("execution_trace"))
    passed = evaluation.get("success") is True or evaluation.get("outcome") == "positive"
    described = [annotation.get(key) for key in ("failure_mode", "failure_type", "description")]
    yield {
        "task": task.get("name") or task.get("type"),
        "key": trace["episode_id"],
        "time": trace["timestamp"],
        "text": task["input"],
        "context": task.get("context"),
        "tool": decision.get("selected_tool") or decision.get("tool") or step.get("tool"),
        "candidates": decision.get("candidates") or None,
        "propensity": decision.get("propensity"),
        "run_id": system.get("run_id"),
        "outcome": "positive" if passed else "negative",
        "cost": evaluation.get("cost"),
        "step": step.get("step"),
        "exit_status": step.get("exit_status"),
        "error": annotation.get("error") or step.get("error") or ": ".join(map(str, filter(None, described))),
        "trace": trace,
    }


def _last_object(section: object) -> dict[str, Any]:
    """A section may be one object or a list of steps, of which the last is the one that failed."""
    if isinstance(section, list) and section:
        section = section[-1]
    return section if isinstance(section, dict) else {}
