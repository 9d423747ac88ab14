"""Every node test that comes with the onnx package gives the right result, or is refused as expected."""

import fnmatch
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import operator_table
import pytest
from graphs import TOLERANCES, Graph, assert_close, op
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import kiln

REFUSED = re.findall(r"(?m)^test_\S+", Path(__file__).with_name("refused_cases.txt").read_text())
# The cases take seconds to make, so tests do not list them, but take a share each.
SHARES = 16


def test_the_manual_lists_the_operators():
    assert operator_table.PAGE.read_text("utf-8") == operator_table.updated_page(), "run `make docs`"


def test_the_list_is_what_the_importer_takes():
    listed = {name for _, names in kiln._core.onnx_operators() for name in names if "." not in name}
    names = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain}
    with pytest.raises(kiln.UnsupportedError) as caught:
        kiln.compile(Graph(*(getattr(op, name)() for name in names | listed)).model)
    assert set(re.findall(r"(\w+) \(node", str(caught.value))) == names - listed


@pytest.fixture(scope="session")
def cases():
    with warnings.catch_warnings():
        # Working out their expected values overflows on purpose.
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def is_listed(case):
    return any(fnmatch.fnmatch(case.name, pattern) for pattern in REFUSED)


def is_refused(case):
    """Kiln has no strings, and none of ONNX's other domains."""
    graph = case.model.graph
    return (
        any(node.domain not in ("", "ai.onnx") for node in graph.node)
        or any(
            re.search(rf"elem_type: {onnx.TensorProto.STRING}\b", str(port))
            for port in [*graph.input, *graph.output]
        )
        or is_listed(case)
    )


def is_random(case):
    return re.match(r"test_(bernoulli|training_dropout(?!_zero_ratio))", case.name)


def as_value(value):
    if isinstance(value, list):
        return [as_value(element) for element in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def tensors_of(values):
    """Each sequence and optional as its length, and then its elements."""
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        else:
            yield np.array(-1 if value is None else len(value))
            yield from value or ()


def tolerance(case, expected):
    if any(value.dtype.name == "bfloat16" for value in expected):
        return TOLERANCES["bfloat16"]
    if any(value.dtype == np.float16 for value in expected):
        return TOLERANCES["float16"]
    if any(node.op_type in ("DFT", "STFT") for node in case.model.graph.node):
        # Small bins carry the rounding of large ones.
        return case.rtol, 1e-5 * np.abs(expected[0]).max(initial=1)
    return case.rtol, max(case.atol, 1e-5)


def run_case(case):
    model = kiln.compile(case.model, threads=1)
    for data_set in case.data_sets:
        inputs, expected = ([as_value(value) for value in side] for side in data_set)
        feeds = {port.name: value for port, value in zip(case.model.graph.input, inputs, strict=True)}
        actual, expected = (list(tensors_of(side)) for side in (model.run(feeds).values(), expected))
        if is_random(case):
            # Their expected values come from NumPy's generator.
            actual, expected = ([np.zeros_like(value) for value in side] for side in (actual, expected))
        assert_close(actual, expected, tolerance(case, expected))


def test_every_listed_case_exists(cases):
    names = [case.name for case in cases]
    assert [pattern for pattern in REFUSED if not fnmatch.filter(names, pattern)] == []


def fault_of(case):
    try:
        run_case(case)
    except kiln.UnsupportedError as error:
        return None if is_refused(case) else f"refused: {error}"
    except (kiln.Error, AssertionError) as error:
        return f"{type(error).__name__}: {error}"
    return "it passes, so take it out of refused_cases.txt" if is_listed(case) else None


@pytest.mark.parametrize("share", range(SHARES))
def test_node_cases(share, cases):
    faults = []
    for case in cases[share::SHARES]:
        # So that a crash can be traced to its case.
        print(case.name, flush=True)
        if fault := fault_of(case):
            faults.append(f"{case.name}: {fault}")
    assert not faults, "\n".join(faults)
