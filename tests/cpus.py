"""The CPU targets that tests can run."""

import platform
from pathlib import Path


def runnable_targets():
    """This machine, and the older x86 levels that it can stand in for."""
    if platform.machine() != "x86_64":
        return ["cpu"]
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    return ["cpu", *(["cpu:arch=x86-64-v3"] if has_avx2 else []), "cpu:arch=x86-64"]


# Each set of x86's instructions for narrow products, with the flags of /proc/cpuinfo that it needs.
X86_DOT_TARGETS = {
    "cpu:arch=x86-64": [],
    "cpu:arch=x86-64-v2": ["sse4_2"],
    "cpu:arch=x86-64-v3": ["avx2"],
    "cpu:arch=x86-64-v3,features=avxvnni": ["avx_vnni"],
    "cpu:arch=x86-64-v4": ["avx512bw"],
    "cpu:arch=x86-64-v4,features=avx512vnni": ["avx512_vnni"],
    "cpu:arch=x86-64-v4,features=avx512vnni+amx-int8": ["avx512_vnni", "amx_int8"],
}
X86_BFLOAT16_TARGETS = {
    "cpu:arch=x86-64-v4,features=avx512bf16": ["avx512_bf16"],
    "cpu:arch=x86-64-v4,features=avx512bf16+amx-bf16": ["avx512_bf16", "amx_bf16"],
}


def runnable_among(targets):
    """Those of the targets whose flags this machine has."""
    flags = Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else None
    return [name for name, needs in targets.items() if flags is not None and set(needs) <= set(flags)]
