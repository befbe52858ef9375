"""The `aeon.*` inspection calls: camelCase keys, and times in epoch milliseconds."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from aionis import Aionis, NotFoundError
from aionis.cli.http.wire import Filled, HttpError, Reply, parse

_TIME_KEYS = ("generated_at", "last_distill_at", "updated_at", "persisted_at", "timestamp")


class _Params(Struct, kw_only=True, rename="camel"):
    agent_id: Filled | None = None
    team_id: Filled | None = None
    run_id: Filled | None = None
    cursor: Filled | None = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 50


class _Call(Struct):
    method: str
    params: dict[str, Any] = {}
    id: str | int | None = None


def _camel(value: Any, key: str = "") -> Any:
    if key == "metadata":
        return value
    if isinstance(value, dict):
        return {
            re.sub("_([a-z])", lambda m: m[1].upper(), name): _camel(item, name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_camel(item) for item in value]
    return round(datetime.fromisoformat(value).timestamp() * 1000) if key in _TIME_KEYS and value else value


def _status(memory: Aionis, params: _Params) -> Reply:
    status = memory.status()
    last = next((memory.explain(entry.id) for entry in memory.log(kind="decision", limit=1).entries), None)
    policy = {
        "guardrail_decision": last and last.guardrail_decision,
        "maintenance_decision": status.maintenance_decision,
        "reason_code": last.reason_code if last else status.maintenance.reason_code,
    }
    now, evolution = status.self_kernel.generated_at, {"policy": policy}
    return {
        "schema_version": 3,
        "timestamp": now,
        "consciousness": {
            "self_kernel": status.self_kernel,
            **{name: last and getattr(last, name) for name in ("epistemic", "impact_lens", "decision_card")},
        },
        "memory": {"persistence": status.persistence},
        "execution": {"delivery": next(iter(memory.runs(limit=1).records), None)},
        "telemetry": {"generated_at": now, "source": status.maintenance.source, "evolution": evolution},
        "evolution": evolution,
        "legacy": {"evolution": evolution},
    }


def _memory_trace(memory: Aionis, params: _Params) -> Reply:
    persistence = memory.status().persistence
    return {"schema_version": 1, "persistence": persistence, "sources": persistence.sources}


def _execution_lookup(memory: Aionis, params: _Params) -> Reply:
    try:
        records = memory.runs(params.run_id, limit=params.limit).records
    except NotFoundError:
        records = []
    return {
        "schema_version": 1,
        "records": [msgspec.to_builtins(r) | {"session_key": memory.scope} for r in records],
    }


def _thinking_stream(memory: Aionis, params: _Params) -> Reply:
    page = memory.log(cursor=params.cursor, limit=params.limit, agent=params.agent_id, team=params.team_id)
    entries = [
        {
            "id": entry.id,
            "scope_key": memory.scope,
            "timestamp": entry.time,
            "type": entry.kind,
            "content": entry.summary,
            "metadata": {"task": entry.task, "actor": entry.actor, "body": entry.body},
        }
        for entry in page.entries
    ]
    return {"schema_version": 1, "entries": entries, "cursor": page.cursor}


METHODS: dict[str, Callable[[Aionis, _Params], Reply]] = {
    "aeon.status": _status,
    "aeon.memory.trace": _memory_trace,
    "aeon.execution.lookup": _execution_lookup,
    "aeon.thinking.stream": _thinking_stream,
}


def rpc(memory: Aionis, fields: Reply) -> Reply:
    call = parse(fields, _Call)
    if call.method not in METHODS:
        raise HttpError(404, "method_not_found", f"the methods are {', '.join(METHODS)}")
    result = METHODS[call.method](memory, parse(call.params, _Params))
    return {"jsonrpc": "2.0", "id": call.id, "ok": True, "result": _camel(msgspec.to_builtins(result))}
