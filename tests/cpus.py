"""The CPU targets that tests can run."""

import platform
from pathlib import Path


def runnable_targets():
    """This machine, and the older x86 levels that it can stand in for."""
    if platform.machine() != "x86_64":
        return ["cpu"]
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    return ["cpu", *(["cpu:arch=x86-64-v3"] if has_avx2 else []), "cpu:arch=x86-64"]
