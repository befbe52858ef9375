"""Puts other programs' logs into plain rows: Vowpal Wabbit, LiteLLM, OpenTelemetry, Open Bandit."""

from collections.abc import Iterator
from datetime import datetime
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
import orjson
from msgspec import Struct, field

from aionis.memory.formats.plain import lookup, number_of
from aionis.memory.formats.times import Times
from aionis.memory.records.errors import InputError
from aionis.memory.records.rows import Row

Fields = dict[str, Any]
Shape = TypeVar("Shape")


def shaped(value: object, shape: type[Shape], what: str) -> Shape:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"it is not {what}: {error}") from None


class _Decision(Struct, kw_only=True):
    cost: float = field(name="_label_cost")
    probability: float = field(name="_label_probability")
    chosen: int = field(name="_labelIndex")
    shared: dict[str, Any] = field(name="c")
    time: str | None = field(name="Timestamp", default=None)
    event_id: str | None = field(name="EventId", default=None)
    skip_learn: bool = field(name="_skipLearn", default=False)


def dsjson(row: Row, times: Times) -> Iterator[Fields]:
    shared = row.fields.get("c")
    others = {"_outcomes": "a slate or conditional bandit", "pdf": "a continuous action"}
    others["_slots"], others["_label_ca"] = others["_outcomes"], others["pdf"]
    for key, problem in others.items():
        if key in row.fields or (isinstance(shared, dict) and key in shared):
            raise InputError(
                f"it has {key}, so it logs {problem}; only a choice of one action can be imported"
            )
    logged = shaped(row.fields, _Decision, "a dsjson decision")
    actions = shaped(logged.shared.get("_multi"), list[dict[str, Any]], "a dsjson decision with c._multi")
    if not 0 <= logged.chosen < len(actions):
        raise InputError(f"_labelIndex {logged.chosen} is not one of its {len(actions)} actions")
    if not -1 <= logged.cost <= 0:
        raise InputError(f"_label_cost {logged.cost:g} is not from -1 to 0, so its reward is not from 0 to 1")
    names = [_action_name(action) for action in actions]
    namespaces = {name: value for name, value in logged.shared.items() if not name.startswith("_")}
    yield {
        "tool": names[logged.chosen],
        "candidates": names,
        **({"outcome": "neutral"} if logged.skip_learn else {"reward": abs(logged.cost)}),
        "propensity": logged.probability,
        "context": {name: _merged(value) for name, value in namespaces.items()},
        "time": logged.time,
        "key": logged.event_id,
    }


def _action_name(action: dict[str, Any]) -> str:
    """An action with no name is known by its features, because its place in the list may vary."""
    inner = [value.get("id") for value in action.values() if isinstance(value, dict)]
    name = next((name for name in (action.get("_tag"), action.get("id"), *inner) if name is not None), None)
    if name is not None:
        return str(name)
    return "action-" + blake2b(orjson.dumps(action, option=orjson.OPT_SORT_KEYS), digest_size=4).hexdigest()


def _merged(namespace: object) -> object:
    if isinstance(namespace, list) and all(isinstance(part, dict) for part in namespace):
        return {key: value for part in namespace for key, value in part.items()}
    return namespace


def litellm(row: Row, times: Times) -> Iterator[Fields]:
    """A reply says nothing of its quality, so only a failure has an outcome. Prompts are dropped."""

    def first(*names: str) -> Any:
        return next((value for name in names if (value := lookup(row.fields, name)) is not None), None)

    start, end = first("startTime"), first("endTime")
    is_failure = str(first("status")).casefold() in ("failure", "failed", "error")
    # A cached reply tells nothing of the model's price or speed, and neither does a refusal's zero.
    is_cached = str(first("cache_hit")).casefold() == "true"
    cost = None if is_cached else number_of(first("response_cost", "spend"), "response_cost", row)
    yield {
        "tool": first("model"),
        "key": first("id", "request_id"),
        "time": start,
        "outcome": "negative" if is_failure else None,
        "error": first("error_str", "error_information.error_message") if is_failure else None,
        "cost": (cost or None) if is_failure else cost,
        "duration": None if is_cached or is_failure else _seconds(start, end, times),
    }


def _seconds(start: object, end: object, times: Times) -> float | None:
    if start is None or end is None:
        return None
    began, ended = (datetime.fromisoformat(times.parse(moment)) for moment in (start, end))
    return (ended - began).total_seconds()


class _ScopeSpans(Struct):
    spans: list[dict[str, Any]] = []


class _ResourceSpans(Struct, rename="camel"):
    scope_spans: list[_ScopeSpans] = []


class _Attribute(Struct):
    key: str
    value: dict[str, Any] = {}


def otel(row: Row, times: Times) -> Iterator[Fields]:
    """Tool spans, in OTLP or as the SDKs print them. Arguments and results are dropped."""
    spans = [row.fields]
    if "resourceSpans" in row.fields:
        resources = shaped(row.fields["resourceSpans"], list[_ResourceSpans], "OTLP")
        spans = [span for resource in resources for scope in resource.scope_spans for span in scope.spans]
    for span in spans:
        attributes = span.get("attributes", span)
        if not isinstance(attributes, dict):
            pairs = shaped(attributes, list[_Attribute], "a span")
            attributes = {pair.key: next(iter(pair.value.values()), None) for pair in pairs}
        if attributes.get("gen_ai.operation.name") == "execute_tool":
            yield _tool_span(span, attributes, times)


def _tool_span(span: Fields, attributes: Fields, times: Times) -> Fields:
    def first(*names: str) -> Any:
        return next((value for name in names if (value := lookup(span, name))), None)

    start, end = first("startTimeUnixNano", "start_time"), first("endTimeUnixNano", "end_time")
    status = str(first("status.code", "status.status_code")).upper()
    error_type, message = attributes.get("error.type"), first("status.message", "status.description")
    is_failure = bool(error_type) or status in ("2", "ERROR", "STATUS_CODE_ERROR")
    return {
        "tool": attributes.get("gen_ai.tool.name"),
        "outcome": "negative" if is_failure else "positive",
        "error": ": ".join(str(part) for part in (error_type, message) if part) if is_failure else None,
        "key": first("spanId", "span_id", "context.span_id"),
        "run_id": first("traceId", "trace_id", "context.trace_id"),
        "time": start,
        "duration": _seconds(start, end, times),
    }


def open_bandit(row: Row, times: Times) -> Iterator[Fields]:
    fields = row.fields
    yield {
        "tool": fields.get("item_id"),
        "reward": fields.get("click"),
        "propensity": fields.get("propensity_score", fields.get("action_prob")),
        "time": fields.get("timestamp"),
        **{f"context.{key}": fields[key] for key in fields if key.startswith(("user_feature", "position"))},
    }
