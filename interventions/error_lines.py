"""Finds the line of a program's output that states why it failed."""

import re
from functools import cache
from itertools import pairwise

# Causes stand near the start or the end of output. These bounds also cap the work of every pattern.
_EDGE_CHARS = 8_000
_LINE_CHARS = 600

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([A-Z])"
_PYTHON_FRAME = r'[ |]*File ".*", line \d+'
_EXCEPTION = r"[\w.$]*(?:Error|Exception)\b"

# Most telling first. Group 1 of the first line that matches is the cause.
_CAUSES = (
    r"E {3,}(\S.*)",  # pytest
    r"(?:FAILED|ERROR) \S+\.py\S* - (.*)",
    r".*: (undefined reference to .*|multiple definition of .*)",  # the linker, ahead of its driver
    r".*?[\d)]:? (?:- )?((?:fatal )?error(?: \w+\d)?: .*)",  # gcc, clang, javac, tsc, mypy
    r"(error\[\w+\]: .*)",  # rustc
    r"(panic: .*?)(?: \[recovered\])?$",  # go
    r"\s*\S+\.go:\d+(?::\d+)?: (.*)",
    rf'\s*(?:Exception in thread ".*?" |Uncaught )?({_EXCEPTION}(?: \[\w+\])?(?::.*|$))',
    r"\s*(expect\(.*\)\.\w.*)",  # jest
    r"npm (?:ERR!|error) (?!code |errno |syscall |path |A complete log)(.*\w.*)",
    r"(?i)\s*((?:fatal|error)\b.*\w.*)",
    r"((?!make)[a-z][\w-]*: (?!(?i:warn)).*\b(?:not|no|unexpected\w*|[Ee]rror)\b.*)",  # "program: reason"
    r"(?i)(?!\s|make\b|.*\bwarn(?:ing)?\b)(.*\b(?:error|fatal|fail(?:ed|ure)?|cannot|can't|could not|unable"
    r"|denied|refused|invalid|not found|no such|timed out|unexpected|corrupt\w*|killed|fault)\b.*)",
    r"(make\S*: \*\*\* .*)",
)


@cache
def _causes() -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in _CAUSES]


def cause_line(output: str) -> str:
    """Return the line that best states the cause, without colour codes; empty for blank output."""
    if len(output) <= _LINE_CHARS and output.isprintable():
        return output.strip()
    lines = _plain_lines(output)
    if len(lines) <= 1:
        return "".join(lines).strip()
    if not any(line.startswith("E   ") for line in lines):
        for reader in (_python_cause, _java_cause, _rust_panic, _json_body):
            if cause := reader(lines):
                return cause.strip()
    for pattern in _causes():
        for line in lines:
            if match := pattern.match(line):
                return match[1].strip()
    # Programs print progress first and complain last; indented lines are detail.
    return next((line for line in reversed(lines) if line[0].isalnum()), lines[-1]).strip()


def _plain_lines(output: str) -> list[str]:
    if len(output) > 2 * _EDGE_CHARS:
        output = f"{output[:_EDGE_CHARS]}\n{output[-_EDGE_CHARS:]}"
    lines = (line[:_LINE_CHARS].rstrip() for line in re.sub(_ESCAPES, "", output).splitlines())
    printable = (
        line if line.isprintable() else "".join(char if char.isprintable() else " " for char in line)
        for line in lines
    )
    return [line for line in printable if line.strip()]


def _python_cause(lines: list[str]) -> str | None:
    """The last exception raised, led by the type that it wraps if it was raised `from` another."""
    raised: list[str] = []
    wrapped = None
    frame_indent = None
    for line in lines:
        text = line.lstrip(" |")
        indent = len(line) - len(text)
        if text.startswith('File "') and re.match(_PYTHON_FRAME, line):
            frame_indent = indent
        elif frame_indent is not None and indent < frame_indent:
            raised.append(text)
            frame_indent = None
        elif raised and text.startswith("The above exception was the direct cause"):
            wrapped = wrapped or raised[-1].partition(":")[0]
    if not raised:
        return None
    return f"{wrapped} -> {raised[-1]}" if wrapped else raised[-1]


def _java_cause(lines: list[str]) -> str | None:
    """The innermost `Caused by`, since the outer exceptions only wrap it."""
    causes = [line.removeprefix("Caused by: ") for line in lines if line.startswith("Caused by: ")]
    return causes[-1] if causes else None


def _rust_panic(lines: list[str]) -> str | None:
    for line, message in pairwise(lines):
        if line.startswith("thread '") and " panicked at " in line and line.endswith(":"):
            return f"panic: {message}"
    return None


def _json_body(lines: list[str]) -> str | None:
    """An indented JSON reply is one statement, so it is read as one line."""
    if lines[0].endswith("{") and lines[-1] == "}":
        return " ".join(line.strip() for line in lines)[:_LINE_CHARS]
    return None
