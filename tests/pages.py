"""Follows a page of the manual as a reader would: every block of code, in order, in one folder.

`follow` starts this file as a script, so that the page runs in the Python and the PATH that are under test.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STAND_INS = ROOT / "tests/manual/stand_ins"


def fenced_blocks(page):
    """(language, text) for each block of code. `page` is a path from the project's root."""
    text = (ROOT / page).read_text("utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert text.count("```") == 2 * len(blocks), f"{page} has a block with no language"
    return blocks


def output_of(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, f"{command} failed:\n{process.stdout}{process.stderr}"
    return process.stdout


def follow(page, folder, venv=None, prefix=()):
    """Returns all that the page printed. Without a `venv` of its own, it installs nothing."""
    (folder / "examples").symlink_to(ROOT / "examples")
    programs = [STAND_INS, venv / "bin"] if venv else [STAND_INS, STAND_INS / "installed", ROOT / ".venv/bin"]
    environment = os.environ | {"PATH": ":".join([*map(str, programs), os.environ["PATH"]])}
    return output_of(*prefix, programs[-1] / "python", __file__, page, cwd=folder, env=environment)


def assert_shows(printed, excerpt):
    """A line of three dots in the excerpt stands for any lines."""
    pattern = ".*".join(re.escape(part.strip("\n")) for part in re.split(r"(?m)^\.\.\.$", excerpt))
    assert re.search(pattern, printed, re.DOTALL), f"the page shows\n{excerpt}but the output is\n{printed}"


def run_block(language, text, names):
    """Returns what it printed."""
    match language:
        case "sh":
            return output_of("bash", "-euo", "pipefail", "-c", text)
        case "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(text, names)
            return printed.getvalue()
        case "c":
            name = re.match(r"// (\S+)", text)[1]
            Path(name).write_text(text)
            output_of("clang-19", "-fsyntax-only", "-I", ROOT / "include", name)
        case "kir":
            Path("example.kir").write_text(text)
            return output_of("kiln", "opt", "example.kir")
        case "cpp":
            assert text in (ROOT / "examples/cpp/authoring.cpp").read_text(), "no example has this C++"
        case _:
            # The tests of tuning hold the SQL to a real database.
            assert language in ("sql", "text"), f"nothing runs a block of {language}"
    return ""


def main(page):
    sys.path[0] = ""  # The page must not find the tests' modules.
    names, printed = {}, ""
    for language, text in fenced_blocks(page):
        if language == "output":
            assert_shows(printed, text)
        else:
            printed = run_block(language, text, names)
            print(printed, end="")


if __name__ == "__main__":
    main(sys.argv[1])
