"""The module's own names, and `install`, which each test calls in a process of its own."""

import enum
import inspect
import sys

import onnxruntime
import pytest
from pages import ROOT, output_of

import kiln


def python(script):
    return output_of(sys.executable, "-c", script, cwd=ROOT).split()


def test_no_function_is_missing():
    functions = {name for name, _ in inspect.getmembers(onnxruntime, inspect.isroutine) if name[0] != "_"}
    assert functions - set(kiln.onnxruntime.__all__) == set()


def test_the_exception_classes_are_the_same():
    def exceptions(ort):
        classes = inspect.getmembers(ort.capi._pybind_state, inspect.isclass)
        return {name: kind for name, kind in classes if issubclass(kind, Exception)}

    assert exceptions(kiln.onnxruntime).keys() == exceptions(onnxruntime).keys()
    assert all(issubclass(kind, kiln.Error) for kind in exceptions(kiln.onnxruntime).values())


@pytest.mark.parametrize(
    "name", [name for name, value in vars(kiln.onnxruntime).items() if isinstance(value, enum.EnumMeta)]
)
def test_enumerations_have_the_same_numbers(name):
    def numbers(ort):
        return {key: int(member) for key, member in getattr(ort, name).__members__.items()}

    assert numbers(kiln.onnxruntime) == numbers(onnxruntime)


def test_kiln_itself_has_the_same_classes():
    shared = set(kiln.__all__) & set(kiln.onnxruntime.__all__)
    assert {
        "InferenceSession",
        "SessionOptions",
        "GraphOptimizationLevel",
        "get_available_providers",
    } <= shared
    assert all(getattr(kiln, name) is getattr(kiln.onnxruntime, name) for name in shared)


def test_importing_kiln_imports_nothing_slow():
    loaded = python(
        "import sys, numpy; before = set(sys.modules); import kiln; print(*set(sys.modules) - before)"
    )
    assert "kiln.onnxruntime" in loaded
    assert {"onnx", "onnxruntime", "ml_dtypes", "importlib.metadata", "logging"} & set(loaded) == set()


USE_THE_NAME = """
import importlib.metadata, importlib.util
kiln.onnxruntime.install()
kiln.onnxruntime.install()

import onnxruntime
import onnxruntime.capi._pybind_state as state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert onnxruntime is kiln.onnxruntime and InferenceSession is kiln.InferenceSession
assert state.InvalidArgument is InvalidArgument and issubclass(InvalidArgument, kiln.Error)
assert importlib.util.find_spec("onnxruntime").origin == kiln.onnxruntime.__file__
assert importlib.util.find_spec("onnxruntime.quantization") is None
print(onnxruntime.__version__, importlib.metadata.version("onnxruntime"))
"""


@pytest.mark.parametrize(
    "hide",
    ["", "sys.path[:] = [p for p in sys.path if 'site-packages' not in p]"],
    ids=["installed", "absent"],
)
def test_install_takes_the_name(hide):
    assert python(f"import sys, kiln.onnxruntime\n{hide}\n{USE_THE_NAME}") == ["1.32.0", "1.32.0"]


def test_install_comes_too_late():
    with pytest.raises(AssertionError, match=r"kiln\.Error: onnxruntime has been imported already"):
        python("import onnxruntime, kiln.onnxruntime; kiln.onnxruntime.install()")
