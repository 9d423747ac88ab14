"""The operators that docs/operators.md lists, against the node tests that come with the onnx package."""

import collections
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import TOLERANCES, Graph, assert_close, op
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import kiln


def documented_operators():
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    table = page.split("## ONNX operators")[1].split("\n## ")[0]
    rows = re.findall(r"^\| [^|]+ \| (.+) \|$", table, re.MULTILINE)[1:]
    return sorted(name for row in rows for name in row.split(", "))


OPERATORS = documented_operators()
TYPES = ["bool", *TOLERANCES, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
ELEMENT_TYPES = {helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in TYPES}
# Refused, because ONNX Runtime and this case disagree.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def test_the_list_is_what_the_importer_takes():
    names = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain}
    with pytest.raises(kiln.UnsupportedError) as caught:
        kiln.compile(Graph(*(getattr(op, name)() for name in names | set(OPERATORS))).model)
    refused = set(re.findall(r"(\w+) \(node", str(caught.value)))
    assert sorted(names - refused) == sorted(names & set(OPERATORS))
    assert not refused & set(OPERATORS)


def is_supported(case):
    graph = case.model.graph
    return (
        "training" not in case.name
        and case.name != DISPUTED
        and all(node.op_type in OPERATORS and not node.domain for node in graph.node)
        and all(port.type.tensor_type.elem_type in ELEMENT_TYPES for port in [*graph.input, *graph.output])
    )


@pytest.fixture(scope="module")
def cases():
    """The supported cases, by the operator of their last node."""
    with warnings.catch_warnings():
        # Working out their expected values overflows on purpose.
        warnings.simplefilter("ignore")
        everything = load_model_tests(kind="node")
    grouped = collections.defaultdict(list)
    for case in sorted(
        filter(is_supported, everything), key=lambda case: (len(case.model.graph.node), case.name)
    ):
        grouped[case.model.graph.node[-1].op_type].append(case)
    return grouped


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def compile_case(case, feeds):
    """Cases feed shapes and axes as inputs, so inputs become constants, last first, until Kiln has enough."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    # A case has the opset that last changed its operator, which may be older than any that Kiln reads.
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    while True:
        try:
            return kiln.compile(model)
        except kiln.UnsupportedError as error:
            if "known only at run time" not in str(error) or not feeds:
                raise
        name, value = feeds.popitem()
        model.graph.initializer.append(numpy_helper.from_array(value, name))


def run_case(case):
    inputs, expected = ([as_array(value) for value in side] for side in case.data_sets[0])
    feeds = {port.name: value for port, value in zip(case.model.graph.input, inputs, strict=True)}
    actual = compile_case(case, feeds).run(feeds).values()
    is_half = any(value.dtype == np.float16 for value in expected)
    assert_close(actual, expected, TOLERANCES["float16"] if is_half else (case.rtol, 1e-5), case.name)


@pytest.mark.parametrize("name", OPERATORS)
def test_first_case(name, cases):
    run_case(cases[name][0])


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATORS)
def test_every_case(name, cases):
    for case in cases[name]:
        run_case(case)
