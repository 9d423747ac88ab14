"""Runs the fuzzers from their seeds, and fails if any finds a fault. `make fuzz` runs this."""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import SEEDS

LARGEST_INPUT = 4096
ENVIRONMENT = {
    # An allocation that is too large is Kiln's to report.
    "ASAN_OPTIONS": "allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    # Findings must not depend on this machine's devices.
    "KILN_OPENCL_LIBRARY": os.devnull,
}


def prepare(name, folder):
    """The corpus is kept from run to run. The dictionary is the words in the seeds."""
    shutil.rmtree(folder / "findings", ignore_errors=True)
    for part in ("corpus", "findings"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    seeds = [seed for seed in SEEDS[name]() if len(seed) <= LARGEST_INPUT]
    for seed in seeds:
        (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    words = sorted(set(re.findall(rb"[A-Za-z][A-Za-z_]{2,30}[0-9]{0,2}\b", b" ".join(seeds))))
    (folder / "words").write_bytes(b"".join(b'"%s"\n' % word for word in words))


def fuzz(program, name, folder, seconds):
    """Each stretch runs in a child process, so that the fuzzer goes on past a finding."""
    options = {
        "fork": 1,
        "ignore_crashes": 1,
        "max_total_time": seconds,
        "timeout": 60,
        "max_len": LARGEST_INPUT,
        "dict": folder / "words",
        "artifact_prefix": f"{folder}/findings/",
    }
    command = [program, *(f"-{key}={value}" for key, value in options.items()), folder / "corpus"]
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(command, env=ENVIRONMENT | os.environ | {"KILN_FUZZ": name}, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    progress = re.findall(r"^#(\d+): cov: (\d+)", (folder / "log").read_text(errors="replace"), re.MULTILINE)
    if not progress:
        sys.exit(f"the fuzzer '{name}' did not run: see {folder / 'log'}")
    (inputs, edges), findings = progress[-1], list((folder / "findings").iterdir())
    spent = usage.ru_utime + usage.ru_stime
    print(
        f"{name}: {inputs} inputs in {spent:.0f} s of processor time, {edges} edges, {len(findings)} findings"
    )
    return findings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(SEEDS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    folders = {name: given.program.parent / "fuzz" / name for name in given.names or SEEDS}
    for name, folder in folders.items():
        prepare(name, folder)
    with ThreadPoolExecutor(given.jobs) as pool:
        results = pool.map(lambda name: fuzz(given.program, name, folders[name], given.seconds), folders)
        findings = [str(path) for paths in results for path in paths]
    sys.exit("\n".join(findings) or 0)


if __name__ == "__main__":
    main()
