"""The manual is true: its examples run, its output is real, and its links lead somewhere."""

import re
import runpy
import shutil
import subprocess

import pytest
from conftest import ROOT, program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate_commands.py"))


def without_what_varies(text):
    return re.sub(r"\b[0-9a-f]{8}\b|\d{4}-\d\d-\d\d", "*", text).split()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```sh" in page.read_text()], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(project, page):
    """`sh` and `python` blocks run, `toml` is aionis.toml, and `text` after `sh` is its output."""
    if "\ncurl " in page.read_text():
        program("curl")
    script, expected, previous = ["set -e"], {}, None
    for at, (language, code) in enumerate(BLOCK.findall(page.read_text())):
        if language == "sh":
            script.append(f"{{\n{code}}} > {at}.out")
        elif language == "python":
            script.append(f"python {project.write(f'{at}.py', code)}")
        elif language == "toml":
            script.append(f"cp {project.write(f'{at}.toml', code)} aionis.toml")
        elif language == "text" and previous == "sh":
            expected[at - 1] = code
        previous = language
    shutil.copy(ROOT / "pipelines" / "sample.md", project.folder / "report.md")
    done = subprocess.run(["bash", "-c", "\n".join(script)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    for at, output in expected.items():
        assert without_what_varies((project.folder / f"{at}.out").read_text()) == without_what_varies(output)


def test_the_command_reference_is_current_and_every_command_has_an_example():
    assert (ROOT / "docs" / "commands.md").read_text() == GENERATOR["render"](), "run `make docs`"
    assert [
        name for name, command in GENERATOR["commands"]() if f"Example: aionis {name}" not in command.help
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(errors="ignore"), re.MULTILINE)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)], (target, anchor)


def test_help_groups_the_commands_and_completion_knows_them(project):
    assert "Teams of agents" in project.cli("--help").stdout
    project.feed("repair", "a", "+")
    for words, completion in (("aionis sug", "suggest"), ("aionis inspect rep", "repair")):
        asking = f"_AIONIS_COMPLETE=complete_bash COMP_WORDS='{words}' COMP_CWORD={words.count(' ')} aionis"
        assert subprocess.check_output(asking, shell=True, text=True).split() == [completion]
