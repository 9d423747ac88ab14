"""The real NVRTC compiles the benchmark's models. It needs no GPU for that."""

import re
import subprocess

import emulator
import pytest
from opencl_tools import KILN

pytestmark = [pytest.mark.slow, pytest.mark.emulated]

NAMES = (
    *("resnet18", "resnet50", "inception_v3", "squeezenet", "mobilenet_v2", "efficientnet_b0"),
    *("vit_b_32", "minilm", "bert_base", "distilgpt2", "whisper_encoder"),
)


def emit(path, stage, options):
    """In a process of its own, since this one may have loaded the emulator."""
    command = [KILN, "compile", path, "--emit", stage, *options]
    return subprocess.run(
        command, env=emulator.real_machine(), check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize("name", NAMES)
def test_no_kernel_spills_and_no_product_falls_back(name, precision):
    import models

    path, _ = models.load(name)
    for arch in ("sm_80", "sm_90"):
        options = ["--target", f"cuda:arch={arch}", "--precision", precision]
        rules = dict(re.findall(r"^# (\w+): (.*)$", emit(path, "trace", options), re.M))
        assert rules
        assert not [kernel for kernel, used in rules.items() if "fallback" in used]
        text = emit(path, "asm", options)
        logs = re.findall(
            r"properties for (k\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores", text
        )
        assert len(logs) >= len(rules)
        assert not [(arch, *log) for log in logs if log[1:] != ("0", "0")]
        assert ("mma.sync" in text) == (precision == "mixed")
