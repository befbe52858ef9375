"""feedback and learn."""

from typing import Annotated

from typer import Argument

from aionis.cli import options as o
from aionis.cli.door import Door
from aionis.cli.options import flag, text_option
from aionis.cli.views import policies as views


def feedback(
    door: Door,
    task: Annotated[str | None, Argument(help="Not needed with --decision.", metavar="[TASK]")] = None,
    tool: Annotated[str | None, text_option("The tool that was used.", "NAME")] = None,
    decision: Annotated[str | None, text_option("The decision that this is the outcome of.", "ID")] = None,
    outcome: Annotated[str | None, text_option("positive, negative or neutral.", "WORD")] = None,
    reward: Annotated[float | None, text_option("From 0 to 1, in place of --outcome.", "NUMBER")] = None,
    candidates: o.Candidates = None,
    context: o.Context = None,
    text: o.Text = None,
    cost: Annotated[float | None, text_option("What the call cost, in any one unit.", "COST")] = None,
    duration: Annotated[float | None, text_option("How long it took.", "SECONDS")] = None,
    error: Annotated[str | None, text_option("What a failure printed.", "TEXT")] = None,
    step: Annotated[str | None, text_option("The step at which it failed.", "NAME")] = None,
    exit_status: Annotated[int | None, text_option("The status that it failed with.", "NUMBER")] = None,
    file: o.Files = None,
    note: Annotated[str | None, text_option("A remark for the record.", "TEXT")] = None,
    run_id: o.RunId = None,
    key: Annotated[
        str | None, text_option("Your id for the call. Feedback on one key counts once.", "ID")
    ] = None,
    actor: o.Actor = None,
    trust: Annotated[
        str | None, text_option("authoritative (the host vouches), advisory or observational.", "WORD")
    ] = None,
    no_learn: o.NoLearn = False,
) -> None:
    """Record how a tool did.

    Example: aionis feedback repair_export --tool edit --outcome positive
    """
    recorded = door.memory.feedback(
        task,
        tool=tool,
        decision=decision,
        outcome=outcome,
        reward=reward,
        candidates=o.names(candidates),
        context=o.context_of(context),
        text=text,
        cost=cost,
        duration=duration,
        error=error,
        step=step,
        exit_status=exit_status,
        file=file,
        note=note,
        run_id=run_id,
        key=key,
        actor=actor,
        trust=trust,
        no_learn=no_learn,
    )
    door.show(recorded, views.feedback)


def learn(
    door: Door,
    rebuild: Annotated[bool, flag("--rebuild", "Derive all of memory from the log again.")] = False,
) -> None:
    """Fold waiting outcomes into memory, and show what changed.

    Example: aionis learn --rebuild
    """
    door.show(door.memory.learn(rebuild=rebuild), views.learning)


COMMANDS = {"feedback": feedback, "learn": learn}
