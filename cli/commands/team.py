"""observe, handoff, guide and rehydrate."""

import sys
from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from aionis.cli import options as o
from aionis.cli.door import Door, complain, write_out
from aionis.cli.options import flag, text_option
from aionis.cli.views import team as views
from aionis.memory.records.errors import InputError
from aionis.memory.records.limits import DEFAULT_GUIDE_CHARS, MAX_EVIDENCE_BYTES


def _recording(is_handoff: bool, help: str) -> Callable[..., None]:
    def command(
        door: Door,
        task: o.Task,
        agent: o.Agent = None,
        team: o.Team = None,
        role: o.Role = None,
        run_id: o.RunId = None,
        title: Annotated[str | None, text_option("The step in a few words.", "TEXT")] = None,
        summary: Annotated[str | None, text_option("What was done, and what came of it.", "TEXT")] = None,
        outcome: Annotated[
            str | None, text_option("succeeded, failed, blocked, interrupted or unknown.", "WORD")
        ] = None,
        about: Annotated[
            str | None, text_option("The earlier step that this judges or continues.", "ID")
        ] = None,
        file: o.Files = None,
        tool: Annotated[list[str] | None, text_option("The tool that was used. Repeats.", "NAME")] = None,
        acceptance_check: Annotated[
            list[str] | None, text_option("What shows that it is done. Repeats.", "TEXT")
        ] = None,
        next_action: Annotated[str | None, text_option("What to do next.", "TEXT")] = None,
        evidence: Annotated[
            list[str] | None, text_option("Raw evidence: a file, - or text. Repeats.", "FILE")
        ] = None,
        lane: Annotated[str | None, text_option("shared (default with --team) or private.", "WORD")] = None,
    ) -> None:
        record = door.memory.handoff if is_handoff else door.memory.observe
        observation = record(
            task,
            agent=agent,
            team=team,
            role=role,
            run_id=run_id,
            title=title,
            summary=summary,
            outcome=outcome,
            about=about,
            file=file,
            tool=o.names(tool),
            acceptance_check=acceptance_check,
            next_action=next_action,
            evidence=[*(evidence or ())],
            lane=lane,
        )
        door.show(observation, views.observation)

    command.__doc__ = help
    return command


def guide(
    door: Door,
    task: o.Task,
    agent: o.Agent = None,
    team: o.Team = None,
    role: o.Role = None,
    text: o.Text = None,
    max_chars: Annotated[
        int, Option(help="Limit on the prompt's length.", metavar="COUNT")
    ] = DEFAULT_GUIDE_CHARS,
    candidates: o.Candidates = None,
    context: o.Context = None,
    semantic: Annotated[bool, flag("--semantic", "Rank by meaning. Needs the semantic extra.")] = False,
) -> None:
    """Print what an agent should know now: what passed, what failed, and where to go on.

    Example: aionis guide fix_login --agent worker-2 --team web --role worker
    """
    found = door.memory.guide(
        task,
        agent=agent,
        team=team,
        role=role,
        text=text,
        max_chars=max_chars,
        candidates=o.names(candidates),
        context=o.context_of(context),
        semantic=semantic,
    )
    door.show(found, lambda _: write_out(f"{found.prompt_text}\n".encode()))
    if not door.json and "\n" not in found.prompt_text:
        complain("Steps are shown only to the --team, or the --agent, that they were written for.")


def rehydrate(
    door: Door,
    memory_id: Annotated[str, Argument(help="From `guide` or `observe`.", metavar="MEMORY_ID")],
    agent: o.Agent = None,
    team: o.Team = None,
    max_bytes: Annotated[
        int, Option(help="Limit on the evidence returned.", metavar="COUNT")
    ] = MAX_EVIDENCE_BYTES,
    raw: Annotated[bool, flag("--raw", "Write only the evidence, byte for byte, to a pipe or file.")] = False,
) -> None:
    """Show a step in full, with its raw evidence.

    Example: aionis rehydrate 5d1e77c0 --team web --raw > test.log
    """
    if raw and not door.json and sys.stdout.isatty():
        raise InputError("raw bytes could control this terminal; redirect the output, or leave out --raw")
    found = door.memory.rehydrate(memory_id, agent=agent, team=team, max_bytes=max_bytes)
    door.show(
        found,
        (lambda _: write_out(b"".join(piece.data for piece in found.evidence))) if raw else views.rehydration,
    )


COMMANDS = {
    "observe": _recording(
        False,
        "Record a step, or a verdict on an earlier one.\n\n"
        'Example: aionis observe fix_login --team web --title "Patch the cookie" --outcome failed',
    ),
    "handoff": _recording(
        True,
        "Record where the next agent should go on. Its outcome is succeeded unless you give another.\n\n"
        'Example: aionis handoff fix_login --team web --title "Token fix is in" --next-action "Add a test"',
    ),
    "guide": guide,
    "rehydrate": rehydrate,
}
