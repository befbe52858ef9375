"""Prints docs/commands.md from the commands' own help. Run it with `make docs`."""

from collections.abc import Iterator

import typer

from aionis.cli.main import build_app

COMMON = ("store", "tenant", "scope", "json")
HEADING = """# Commands

Generated from `--help` by `make docs`. Ids may be shortened to a unique prefix.

| Exit code | Meaning |
|---|---|
| 0 | Done. What was written is on disk. |
| 1 | A check found something: `review --check`, `doctor`, `explain --verify`, rows that `import` rejected |
| 2 | Bad usage or input |
| 3 | No candidate is allowed |
| 4 | The store or the remote cannot be read or written |

`run` returns its child's code, 1 for a failed check, 124 for a timeout and 125 for any failure of its own.
`aionis --install-completion` sets up shell completion. Every command takes these options:
"""


def commands() -> Iterator[tuple[str, object]]:
    for name, command in typer.main.get_command(build_app()).commands.items():
        inner = getattr(command, "commands", {"": command})
        yield from ((f"{name} {word}".strip(), found) for word, found in inner.items())


def table(parameters: list) -> str:
    rows = ["| Option | Meaning |", "|---|---|"]
    for parameter in parameters:
        is_option = parameter.param_type_name == "option"
        usage = " ".join(filter(None, [", ".join(parameter.opts) if is_option else "", parameter.metavar]))
        default = f" Default: {parameter.default}." if parameter.default else ""
        rows.append("| `" + usage.replace("|", "\\|") + f"` | {parameter.help}{default} |")
    return "\n".join(rows) + "\n"


def render() -> str:
    found = dict(commands())
    parts = [HEADING, table([parameter for parameter in found["init"].params if parameter.name in COMMON])]
    for name, command in found.items():
        purpose, _, example = command.help.partition("Example: ")
        parts += [f"## {name}\n", f"{purpose.strip()}\n", f"```bash\n{example.strip()}\n```\n"]
        if own := [parameter for parameter in command.params if parameter.name not in COMMON]:
            parts.append(table(own))
    return "\n".join(parts)


if __name__ == "__main__":
    print(render(), end="")
