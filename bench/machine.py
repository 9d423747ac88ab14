"""What a measurement was taken on."""

import os
import re
from pathlib import Path

import kiln


def cpu_fact(name: str) -> str:
    found = re.search(rf"(?m)^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else "unknown"


def has(feature: str) -> bool:
    return feature in cpu_fact("flags").split()


def describe() -> str:
    target = kiln.describe_target()
    return (
        f"{cpu_fact('model name')} (family {cpu_fact('cpu family')}, model {cpu_fact('model')}), "
        f"{len(os.sched_getaffinity(0))} cores{' of a virtual machine' * has('hypervisor')}, "
        f"{target.l2_bytes // 1024} KB of second-level cache each, as `{target.name}`"
    )
