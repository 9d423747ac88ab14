"""Folders depend on each other in one direction: that of the table in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
ORDER = re.findall(r"^\| `src/(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)


def folders_included_by(folder):
    """For each other folder, one file that includes a header of it."""
    included = {}
    for file in sorted((ROOT / folder).rglob("*")):
        if file.suffix in (".h", ".cpp"):
            for other in re.findall(r'^#include "([^/"]+)/', file.read_text(), re.MULTILINE):
                included[other] = str(file.relative_to(ROOT))
    return included


def test_the_table_lists_every_folder():
    assert sorted(ORDER) == sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())


def test_a_folder_uses_only_those_above_it():
    for position, folder in enumerate(ORDER):
        allowed = {"kiln", *ORDER[: position + 1]}
        included = folders_included_by(f"src/{folder}")
        assert {other: file for other, file in included.items() if other not in allowed} == {}


def test_the_runtime_needs_no_compiler():
    assert set(folders_included_by("src/runtime")) == {"kiln", "support", "runtime"}


def test_public_headers_need_no_private_one():
    assert set(folders_included_by("include")) == {"kiln"}
