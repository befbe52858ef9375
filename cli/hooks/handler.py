"""Translates one hook event. It never fails: exit 2 would erase the user's prompt."""

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from aionis import Aionis, _hooking
from aionis.cli.door import complain, encode_json, write_out
from aionis.memory.records.errors import InputError

BRIEFED_EVENTS = ("SessionStart", "SubagentStart")
RECORDED_EVENTS = ("PostToolUse", "PostToolUseFailure")
_MAX_BYTES = 32 * 2**20
_LOCK_SECONDS = 3
_EXIT_LINE = re.compile(r"\s*(?:Error: )?Exit code (\d{1,3})\b[ :]*")


class _Event(Struct, kw_only=True):
    hook_event_name: str
    session_id: str | None = None
    cwd: str | None = None
    tool_name: str | None = None
    tool_input: dict[str, Any] = {}
    tool_response: Any = None
    tool_use_id: str | None = None
    duration_ms: float | None = None
    error: str | None = None
    is_interrupt: bool | None = None


def handle(flags: Mapping[str, str | None]) -> int:
    try:
        _handle(flags, _read_event())
    except Exception as error:
        complain(f"aionis hook: {error}")
    return 0


def _read_event() -> _Event:
    import json

    data = sys.stdin.buffer.read(_MAX_BYTES)
    try:
        # Output cut in the middle of an emoji has a lone surrogate, which only this parser accepts.
        return msgspec.convert(json.loads(data.decode(errors="replace")), _Event)
    except (ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"standard input is not a hook event: {error}") from None


def _handle(flags: Mapping[str, str | None], event: _Event) -> None:
    store = flags["store"] and os.path.abspath(flags["store"])
    if folder := next(
        (f for f in (event.cwd, os.environ.get("CLAUDE_PROJECT_DIR")) if f and os.path.isdir(f)), None
    ):
        os.chdir(folder)
    memory = Aionis(store, tenant=flags["tenant"], scope=flags["scope"], lock_timeout=_LOCK_SECONDS)
    if event.hook_event_name in BRIEFED_EVENTS:
        if text := _hooking.briefing(memory, flags["agent"], flags["team"]):
            output = {"hookEventName": event.hook_event_name, "additionalContext": text}
            write_out(encode_json({"hookSpecificOutput": output}) + b"\n")
    elif event.hook_event_name in RECORDED_EVENTS and event.tool_name == "Bash":
        _hooking.record_command(memory, _observed(event), flags["agent"])


def _observed(event: _Event) -> _hooking.ObservedCommand:
    response = event.tool_response if isinstance(event.tool_response, dict) else {}
    observed = _hooking.ObservedCommand(
        command=str(event.tool_input.get("command", "")),
        key=event.tool_use_id,
        run_id=event.session_id,
        duration=event.duration_ms and event.duration_ms / 1000,
    )
    is_unfinished = event.tool_input.get("run_in_background") or response.get("backgroundTaskId")
    # A reply that is plain text comes from a host that reports failures in the same way.
    if (
        is_unfinished
        or event.is_interrupt
        or response.get("interrupted")
        or isinstance(event.tool_response, str)
    ):
        return observed
    if event.hook_event_name == "PostToolUse":
        status = response.get("exit_code", response.get("exitCode", 0))
        observed.exit_status = status if isinstance(status, int) else None
        observed.output = f"{response.get('stdout', '')}\n{response.get('stderr', '')}"
    elif line := _EXIT_LINE.match(event.error or ""):
        observed.exit_status, observed.output = int(line[1]) or None, (event.error or "")[line.end() :]
    return observed
