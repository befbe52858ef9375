"""Flags that several commands share, so that each means the same everywhere."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from aionis.memory.records.errors import InputError
from aionis.memory.records.values import number_or_text, quoted


def _known_tasks(incomplete: str) -> list[str]:
    from aionis import Aionis, AionisError

    try:
        return [view.task for view in Aionis().inspect().tasks if view.task.startswith(incomplete)]
    except AionisError:
        return []


def text_option(help: str, metavar: str, *names: str) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False)


def flag(name: str, help: str, *short: str) -> Any:
    return Option(name, *short, help=help)


Task = Annotated[str, Argument(help="A kind of job.", metavar="TASK", autocompletion=_known_tasks)]
AnyTask = Annotated[
    str | None, Argument(help="Default: every task.", metavar="[TASK]", autocompletion=_known_tasks)
]
OnlyTask = Annotated[str | None, text_option("Only this task.", "TASK")]
Candidates = Annotated[
    list[str] | None, text_option("Tools on offer. Default: those configured or remembered.", "A,B,C")
]
Context = Annotated[
    list[str] | None, text_option("A fact about this call. Repeats. KEY:=JSON forces a type.", "KEY=VALUE")
]
Text = Annotated[str | None, text_option("The request in free text.", "TEXT")]
NoExplore = Annotated[bool, flag("--no-explore", "Take the best candidate; never try another.")]
MaxCost = Annotated[float | None, text_option("Limit on the expected cost of the call.", "COST")]
Budget = Annotated[float | None, text_option("Average cost to keep to, over many calls.", "COST")]
MaxLatency = Annotated[float | None, text_option("Limit on the expected duration of the call.", "SECONDS")]
CostWeight = Annotated[float | None, text_option("Reward given up for each unit of cost.", "NUMBER")]
Price = Annotated[list[str] | None, text_option("A candidate's declared cost. Repeats.", "TOOL=COST")]
Seed = Annotated[int | None, text_option("Make the random draws repeatable.", "NUMBER")]
RunId = Annotated[str | None, text_option("The run or job that it belongs to.", "ID")]
DryRun = Annotated[bool, flag("--dry-run", "Show what would happen, and write nothing.")]
NoLearn = Annotated[bool, flag("--no-learn", "Store the outcomes, and leave them for `aionis learn`.")]
Actor = Annotated[str | None, text_option("Who says so, for the record.", "NAME")]
Agent = Annotated[str | None, text_option("The agent that is acting. Default: local-user.", "NAME")]
Team = Annotated[str | None, text_option("The agent's team.", "NAME")]
Role = Annotated[str | None, text_option("planner, worker, verifier or reviewer.", "ROLE")]
Files = Annotated[list[str] | None, text_option("A file that the work touched. Repeats.", "PATH")]
Output = Annotated[str | None, text_option("Write the result to this file.", "FILE", "--output", "-o")]
Limit = Annotated[int, Option(help="At most this many.", metavar="COUNT")]
IncludePrivate = Annotated[bool, flag("--include-private", "Include every agent's private steps.")]


def names(given: list[str] | None) -> str | None:
    """`--candidates a,b` and `--candidates a --candidates b` say the same."""
    return ",".join(given) if given else None


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    found = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not equals or not key.strip(":"):
            raise InputError(f"{option} takes NAME=VALUE, not {quoted(pair)}")
        found[key] = value
    return found


def context_of(given: list[str] | None) -> dict[str, object] | None:
    context: dict[str, object] = {}
    for key, text in pairs(given, "--context").items():
        try:
            context[key.removesuffix(":")] = json.loads(text) if key.endswith(":") else number_or_text(text)
        except (ValueError, RecursionError):
            raise InputError(
                f"--context {quoted(key)}= takes JSON, not {quoted(text)}; put text in double quotes"
            ) from None
    return context or None


def prices_of(given: list[str] | None) -> dict[str, float]:
    try:
        return {tool: float(cost) for tool, cost in pairs(given, "--price").items()}
    except InputError:
        raise
    except ValueError:
        raise InputError(f"--price takes TOOL=NUMBER, not {quoted(given)}") from None
