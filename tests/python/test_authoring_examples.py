"""The examples for kernel authors, and the code in their two pages of the manual."""

import re
import runpy
import sys

import graphs
import pytest
from graphs import data, op
from pages import ROOT, output_of

import kiln


def test_the_matmul_tutorial_checks_and_times_every_step():
    output = output_of(
        sys.executable, ROOT / "examples/matmul_tutorial.py", "--size=77", "--seconds=0", "--show"
    )
    assert len(re.findall(r"\d%$", output, re.MULTILINE)) == 7
    assert "reindex(c, b)" in output


def test_the_pooling_example():
    output = output_of(sys.executable, ROOT / "examples/custom_pooling_rule.py")
    assert "pool_in_registers" in output


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: [op.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])],
        lambda x: [op.Relu(op.MaxPool(x, kernel_shape=[2, 3]))],
        lambda x: [op.AveragePool(x, kernel_shape=[3, 3], pads=[1, 0, 1, 2])],
        lambda x: op.MaxPool(x, kernel_shape=[2, 2], outputs=2),
    ],
    ids=["padding", "epilogue", "both", "indices"],
)
def test_the_pooling_rule_takes_other_pools(pool):
    rule = runpy.run_path(ROOT / "examples/custom_pooling_rule.py")["pool_in_registers"]
    outputs = pool(data("batch", 19, 9, 11))
    assert "pool_in_registers" in kiln.emit(graphs.Graph(*outputs).model, "trace", rules=[rule])
    graphs.check(*outputs, sizes=graphs.each(batch=[1, 3]), rules=[rule])


def test_the_cpp_example():
    output = output_of(ROOT / "build/kiln_authoring_example")
    assert output.count("lengths: 10 20 30\n") == 2
    assert "parallel(i)\n" in output
    assert "scheduled by reduce_in_lanes\n" in output


def test_the_reference_has_every_method_of_a_schedule():
    reference = (ROOT / "docs/kernels.md").read_text()
    public = [name for name in vars(kiln.Schedule) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"`(s\.)?{name}[(`]", reference)] == []
