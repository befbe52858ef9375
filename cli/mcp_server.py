"""The MCP door. Each tool's arguments are those of the `Aionis` method of its name."""

from typing import Annotated, Any, Literal

import anyio
import msgspec
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from msgspec import Meta, Struct
from msgspec.structs import asdict

from aionis import Aionis, AionisError, InputError, __version__
from aionis.memory.records.events import Lane, Role, Share, StepOutcome, Verdict
from aionis.memory.records.guides import Guide, Observation, Rehydration
from aionis.memory.records.inspections import Feedback, Governed, Inspection
from aionis.memory.records.limits import DEFAULT_GUIDE_CHARS
from aionis.memory.records.results import Suggestion

_INSTRUCTIONS = (
    "Aionis remembers which tools and routes worked. Call guide when you start a task, suggest before you "
    "choose among tools, feedback once you know how a tool did, and observe or handoff as you work."
)
Task = Annotated[str, Meta(description="A kind of job, such as repair_export. Use the same name each time.")]
Context = Annotated[
    dict[str, str | int | float | bool], Meta(description="Facts that may decide which tool works.")
]


class _Arguments(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class _AsAgent(_Arguments, kw_only=True):
    agent: str | None = None
    team: str | None = None


class _Suggest(_Arguments, kw_only=True):
    """Pick the tool most likely to work for a task. Report how it did with feedback and the decision_id."""

    task: Task
    candidates: list[str] | None = None
    context: Context | None = None
    text: str | None = None
    no_explore: bool = False
    max_cost: float | None = None
    run_id: str | None = None


class _Feedback(_Arguments, kw_only=True):
    """Record how a tool did. Give decision (a decision_id), or task and tool; and outcome or reward."""

    task: Task | None = None
    tool: str | None = None
    decision: str | None = None
    outcome: Verdict | None = None
    reward: Share | None = None
    candidates: list[str] | None = None
    context: Context | None = None
    text: str | None = None
    cost: float | None = None
    error: Annotated[str, Meta(description="What a failure printed.")] | None = None
    run_id: str | None = None
    key: Annotated[str, Meta(description="Your id for the call, so that a repeat counts once.")] | None = None


class _Guide(_AsAgent, kw_only=True):
    """Get what earlier agents learned of a task: the active path, what passed, and what not to try again."""

    task: Task
    role: Role | None = None
    text: Annotated[str, Meta(description="What you are about to do, to rank memory by.")] | None = None
    max_chars: int = DEFAULT_GUIDE_CHARS


class _Observe(_AsAgent, kw_only=True):
    """Record a step that you tried, passed or failed, or a verdict about an earlier step's memory_id."""

    task: Task
    title: str | None = None
    summary: str | None = None
    outcome: StepOutcome | None = None
    role: Role | None = None
    run_id: str | None = None
    about: str | None = None
    file: Annotated[list[str], Meta(description="Names of the files that the step touched.")] | None = None
    tool: list[str] | None = None
    acceptance_check: list[str] | None = None
    next_action: str | None = None
    evidence: (
        Annotated[str | list[str], Meta(description="Raw text, such as test output. Not a path.")] | None
    ) = None
    lane: Lane | None = None


class _Handoff(_Observe, kw_only=True):
    """Record where the next agent should go on. The latest handoff that succeeded is the active path."""


class _Rehydrate(_AsAgent, kw_only=True):
    """Get a step in full, with its raw evidence, by a memory_id from guide."""

    memory_id: str
    max_bytes: int = 50_000


class _Inspect(_AsAgent, kw_only=True):
    """See the policies and each candidate's record, for one task or for all. It records nothing."""

    task: Task | None = None
    candidates: list[str] | None = None
    context: Context | None = None
    text: str | None = None


class _Govern(_AsAgent, kw_only=True):
    """Retire, reactivate or pin a policy (target: its id, or a task with tool); apply a fix; or undo."""

    action: Literal["retire", "reactivate", "pin", "apply", "undo"]
    target: str
    tool: str | None = None
    reason: str | None = None


_TOOLS: dict[str, tuple[type[_Arguments], type[Struct]]] = {
    "suggest": (_Suggest, Suggestion),
    "feedback": (_Feedback, Feedback),
    "guide": (_Guide, Guide),
    "observe": (_Observe, Observation),
    "handoff": (_Handoff, Observation),
    "rehydrate": (_Rehydrate, Rehydration),
    "inspect": (_Inspect, Inspection),
    "govern": (_Govern, Governed),
}
_READ_ONLY = ("guide", "rehydrate", "inspect")


def _schema(record: type[Struct]) -> dict[str, Any]:
    """MCP wants the object itself at the root, not a reference to it."""
    (root,), parts = msgspec.json.schema_components([record])
    schema: dict[str, Any] = parts.pop(root["$ref"].rpartition("/")[2])
    del schema["title"]
    return schema | ({"$defs": parts} if parts else {})


def _describe(name: str, fixed: dict[str, str | None]) -> types.Tool:
    arguments, result = map(_schema, _TOOLS[name])
    arguments["properties"] = {
        key: value for key, value in arguments["properties"].items() if key not in fixed
    }
    return types.Tool(
        name=name,
        description=arguments.pop("description"),
        input_schema=arguments,
        output_schema=result,
        annotations=types.ToolAnnotations(
            read_only_hint=name in _READ_ONLY, destructive_hint=False, open_world_hint=False
        ),
    )


def _call(memory: Aionis, name: str, given: dict[str, Any], fixed: dict[str, str | None]) -> Struct:
    if name == "feedback" and "decision_id" in given:
        given["decision"] = given.pop("decision_id")
    try:
        arguments = asdict(msgspec.convert(given, _TOOLS[name][0]))
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    for key in fixed.keys() & arguments.keys():
        if arguments[key] not in (None, fixed[key]):
            raise InputError(f"this server's {key} is fixed as {fixed[key]!r}; leave {key} out")
        arguments[key] = fixed[key]
    if name in ("feedback", "govern"):
        arguments["actor"] = fixed.get("agent") or arguments.get("agent") or "mcp"
    if texts := arguments.get("evidence"):
        # As bytes, a model's text can never name a file to read.
        arguments["evidence"] = [text.encode() for text in ([texts] if isinstance(texts, str) else texts)]
    result: Struct = getattr(memory, name)(**arguments)
    return result


def serve_stdio(memory: Aionis, identity: dict[str, str | None], allow_govern: bool) -> None:
    # A fixed agent with a free team could still read any team's notes.
    fixed = {key: value for key, value in identity.items() if value is not None or identity["agent"]}
    names = [name for name in _TOOLS if allow_govern or name != "govern"]

    async def list_tools(_context: object, _page: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(name, fixed) for name in names])

    async def call_tool(_context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if call.name not in names:
                raise InputError(f"there is no tool {call.name!r}; the tools are {', '.join(names)}")
            result = await anyio.to_thread.run_sync(
                _call, memory, call.name, dict(call.arguments or {}), fixed
            )
        except AionisError as error:
            return types.CallToolResult(
                content=[types.TextContent(type="text", text=str(error))], is_error=True
            )
        encoded = msgspec.json.encode(result)
        content = types.TextContent(type="text", text=encoded.decode())
        return types.CallToolResult(content=[content], structured_content=msgspec.json.decode(encoded))

    async def run() -> None:
        server = Server(
            "aionis",
            version=__version__,
            instructions=_INSTRUCTIONS,
            on_list_tools=list_tools,
            on_call_tool=call_tool,
        )
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(run)
