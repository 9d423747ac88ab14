"""The README's commands and snippets, run as a new user would run them."""

import os
import re

import pytest
from manual import ROOT, commands_in, fenced_blocks, follow_the_readme


def test_the_commands_and_snippets_run(tmp_path):
    follow_the_readme(tmp_path, os.environ | {"PATH": f"{ROOT}/.venv/bin:{os.environ['PATH']}"})


def test_no_code_escapes_that_test():
    """All but the commands that set Kiln up, which `make test-full` itself goes through."""
    blocks = fenced_blocks("README.md")
    assert (ROOT / "README.md").read_text().count("```") == 2 * len(blocks)
    assert {language for language, _ in blocks} <= {"sh", "python", "text"}
    known = ("kiln ", "make ", "pip install dist/")
    assert [command for command in commands_in("README.md") if not command.startswith(known)] == []


def test_the_make_targets_exist():
    targets = " ".join(re.findall(r"^([a-z][\w -]*):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE))
    named = {command.split()[1] for command in commands_in("README.md") if command.startswith("make ")}
    assert {"test"} <= named <= set(targets.split())


def links_in(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    return re.findall(r"\]\(([^)#:]+)[)#]", prose)


def test_links_are_found():
    assert "docs/usage.md" in links_in(ROOT / "README.md")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    assert [link for link in links_in(page) if not (page.parent / link).exists()] == []
