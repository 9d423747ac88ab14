"""The commands, on a model with state."""

import numpy as np
import onnx
import pytest
from command import Shell
from decoders import PlainStream, decoder, feeds_for
from graphs import assert_close, onnx_runtime

FEEDS = feeds_for([4, 5, 6])


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("state"))
    onnx.save(decoder("concat", layers=1), shell / "step.onnx")
    np.savez(shell / "in.npz", **FEEDS)
    found = shell.output("compile", "step.onnx", "--state", "auto", "--last-position", "logits")
    assert [line.split()[1] for line in found.splitlines() if line.startswith("state ")] == [
        "past_key_values.0.key:",
        "past_key_values.0.value:",
    ]
    return shell


def test_inspect_lists_the_state(shell):
    report = shell.json("inspect", "step.kiln")
    assert [port["name"] for port in report["inputs"]] == list(FEEDS)
    assert [(state["output"], state["axis"]) for state in report["state"]] == [
        ("present.0.key", 2),
        ("present.0.value", 2),
    ]


def test_each_run_starts_afresh(shell):
    shell.output("run", "step.kiln", "--input", "in.npz", "--output", "out.npz", "--runs", "3")
    expected = PlainStream(onnx_runtime(decoder("concat", layers=1)), "concat", layers=1).run(FEEDS)
    assert_close(np.load(shell / "out.npz").values(), [expected["logits"][:, -1:]])


@pytest.mark.parametrize("command", ["bench", "profile"])
def test_it_can_be_timed(command, shell):
    assert shell.json(command, "step.kiln", "--input", "in.npz")


def test_one_pair_by_name(shell):
    report = shell.json("inspect", "step.onnx", "--state", "past_key_values.0.key=present.0.key")
    assert [port["name"] for port in report["outputs"]] == ["logits", "present.0.value"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["step.onnx", "--state", "yes"], "write it as auto, or as INPUT=OUTPUT"),
        (["step.onnx", "--state", "a=b", "--state", "a=c"], "given twice for 'a'"),
        (["step.kiln", "--state", "auto"], "is already compiled"),
    ],
)
def test_bad_flags(arguments, message, shell):
    assert message in shell.error("inspect", *arguments, status=2)
