"""Folders depend on each other in one direction: that of the table in CONTRIBUTING.md.

Only src/support/os/ talks to the operating system.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ORDER = re.findall(r"^\| `src/(\w+)/`", (ROOT / "CONTRIBUTING.md").read_text(), re.MULTILINE)

OS = ROOT / "src/support/os"
# Any other header in angle brackets that ends in .h is taken for the system's.
LIBRARY_HEADERS = r"(CL|fmt|lld|llvm|nanobind)/.*|(cpuid|sqlite3|xxhash|zip)\.h"
# Standard headers declare many of these too, so a call compiles without any of the system's own.
SYSTEM_CALLS = r"""
    (?<![\w.>:]) (?:::|std::)? (
        (?:pthread|posix|sched|clock)_\w+ | dl(?:open|sym|close|error|addr) | m(?:un|re)?map | madvise
        | get(?:pid|ppid|tid|uid|euid|auxval|cwd|hostname|rusage) | (?:set|unset|put)env | mk[ds]temp
        | v?fork | exec[lv]p?e? | waitpid | kill | signal | sigaction | raise | _exit | on_exit | popen
        | [fl]?stat | unlink | mkdir | chmod | realpath | readlink | flock | fcntl | ioctl | isatty | fileno
        | syscall | sysconf | pause | u?sleep | nanosleep | strsignal
    ) \(
    | \b(?:pid|uid|mode|off|ssize|sigset)_t\b
    | "/(?:proc|sys)\b
"""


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


def system_headers_in(code):
    headers = re.findall(r"^# *include <(.+\.h|csignal)>", code, re.MULTILINE)
    return [header for header in headers if not re.fullmatch(LIBRARY_HEADERS, header)]


def system_calls_in(code):
    return [call[0] for call in re.finditer(SYSTEM_CALLS, re.sub(r"//.*", "", code), re.VERBOSE)]


def uses(find, files):
    assert files
    return {str(file.relative_to(ROOT)): found for file in files if (found := find(file.read_text()))}


@pytest.mark.parametrize("find", [system_headers_in, system_calls_in])
def test_only_one_folder_talks_to_the_system(find):
    files = [file for folder in ("src", "python/bindings") for file in (ROOT / folder).rglob("*")]
    files = [file for file in files if file.suffix in (".h", ".cpp")]
    assert uses(find, [file for file in files if OS in file.parents])
    assert uses(find, [file for file in files if OS not in file.parents]) == {}


def test_its_headers_pass_on_none_of_the_system_s():
    assert uses(system_headers_in, list(OS.glob("*.h"))) == {}


def orderings_in(code):
    return re.findall(r" [<>]=? (?:Op|DType)::\w+|(?:Op|DType)::\w+ [<>]=? |static_cast<(?:Op|DType)>", code)


def test_no_opcode_or_type_is_classed_by_its_order():
    files = [file for folder in ("src", "include", "python/bindings") for file in (ROOT / folder).rglob("*")]
    assert len(orderings_in("op >= Op::Exp && DType::F16 <= static_cast<DType>(i)")) == 3
    assert uses(orderings_in, [file for file in files if file.suffix in (".h", ".cpp")]) == {}
