"""inspect, review and govern."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument

from aionis.cli import options as o
from aionis.cli.door import Door
from aionis.cli.options import flag, text_option
from aionis.cli.views import policies as views

Reason = Annotated[str | None, text_option("Why, for the record.", "TEXT")]


def inspect(
    door: Door,
    task: o.AnyTask = None,
    candidates: o.Candidates = None,
    context: o.Context = None,
    text: o.Text = None,
    agent: o.Agent = None,
    team: o.Team = None,
) -> None:
    """Show the scope at a glance, or one task in depth.

    Example: aionis inspect unpack --context extension=gz
    """
    found = door.memory.inspect(
        task, candidates=o.names(candidates), context=o.context_of(context), text=text, agent=agent, team=team
    )
    door.show(found, views.inspection)


def review(
    door: Door,
    task: o.AnyTask = None,
    apply: Annotated[bool, flag("--apply", "Retire and reactivate as recommended.")] = False,
    check: Annotated[bool, flag("--check", "Exit 1 if a policy needs a decision.")] = False,
    candidates: o.Candidates = None,
    context: o.Context = None,
    text: o.Text = None,
    actor: o.Actor = None,
    agent: o.Agent = None,
    team: o.Team = None,
) -> int:
    """Recommend which policies to retire, reactivate or watch.

    Example: aionis review --check
    """
    pack = door.memory.review(
        task,
        apply=apply,
        candidates=o.names(candidates),
        context=o.context_of(context),
        text=text,
        actor=actor,
        agent=agent,
        team=team,
    )
    door.show(pack, views.review)
    return int(check and len(pack.recommendations) > sum(result.auto_applied for result in pack.applied))


def _ruling(action: str, help: str) -> Callable[..., None]:
    def command(
        door: Door,
        target: Annotated[str, Argument(help="A policy's or a step's id, or a task.", metavar="ID|TASK")],
        tool: Annotated[str | None, Argument(help="The tool, after a task.", metavar="[TOOL]")] = None,
        reason: Reason = None,
        actor: o.Actor = None,
        agent: o.Agent = None,
        team: o.Team = None,
        force: Annotated[bool, flag("--force", "Accept a new name that is very like a known one.")] = False,
    ) -> None:
        done = door.memory.govern(
            action, target, tool, reason=reason, actor=actor, agent=agent, team=team, force=force
        )
        door.show(done, views.governed)

    command.__doc__ = (
        f'{help}\n\nExample: aionis govern {action} repair_export edit --reason "see the incident"'
    )
    return command


def apply(
    door: Door,
    intervention_id: Annotated[str, Argument(help="From `aionis failures`.", metavar="INTERVENTION_ID")],
    reason: Reason = None,
    actor: o.Actor = None,
) -> None:
    """Put a proposed intervention in force.

    Example: aionis govern apply 3f9c21ab
    """
    door.show(door.memory.govern("apply", intervention_id, reason=reason, actor=actor), views.governed)


def undo(
    door: Door,
    event_id: Annotated[str, Argument(help="An act, an outcome, a step or an import.", metavar="EVENT_ID")],
    reason: Reason = None,
    actor: o.Actor = None,
    agent: o.Agent = None,
    team: o.Team = None,
) -> None:
    """Take back an act, an outcome, a step or a whole import.

    Example: aionis govern undo 7be04d12
    """
    door.show(
        door.memory.govern("undo", event_id, reason=reason, actor=actor, agent=agent, team=team),
        views.governed,
    )


COMMANDS = {
    "inspect": inspect,
    "review": review,
    "govern": (
        "Retire, reactivate or pin a tool; apply a fix; undo.\n\n"
        "Example: aionis govern retire repair_export edit",
        {
            "retire": _ruling("retire", "Stop a tool from being chosen or explored, or fence off a step."),
            "reactivate": _ruling("reactivate", "Lift a retirement, or accept a step that failed."),
            "pin": _ruling("pin", "Always choose this tool where it is allowed. `govern undo` unpins."),
            "apply": apply,
            "undo": undo,
        },
    ),
}
