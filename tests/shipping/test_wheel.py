"""Each wheel in dist/, in a new virtual environment outside the checkout."""

import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from binaries import STANDARD_LIBRARIES, exported_symbols, needed_libraries
from graphs import Graph, assert_close, onnx_runtime
from networks import transformer_layer
from pages import ROOT, follow, output_of
from wheels import PYTHONS, install, wheel_for

import kiln

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=PYTHONS)
def python(request):
    return request.param


@pytest.fixture(scope="module")
def wheel(python):
    return wheel_for(python)


@pytest.fixture(scope="module")
def venv(python, tmp_path_factory):
    return install(python, tmp_path_factory.mktemp("venv"))


@pytest.fixture
def bare(venv, tmp_path, monkeypatch):
    """An environment with no program but the wheel's and Python."""
    monkeypatch.chdir(tmp_path)
    return {"PATH": str(venv / "bin"), "HOME": str(tmp_path)}


@pytest.fixture
def check_outputs(bare):
    """Writes model.onnx and in.npz. The result holds out.npz to ONNX Runtime's outputs."""
    graph = Graph(transformer_layer("batch", "seq"))
    feeds = graph.feeds(batch=2, seq=7)
    onnx.save(graph.model, "model.onnx")
    np.savez("in.npz", **feeds)
    return lambda: assert_close(list(np.load("out.npz").values()), onnx_runtime(graph.model)(feeds))


def test_it_holds_the_whole_package_and_the_notices(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    sources = [
        path for pattern in ("*.py", "*.pyi", "py.typed") for path in ROOT.glob(f"python/kiln/**/{pattern}")
    ]
    assert ROOT / "python/kiln/__init__.py" in sources
    assert {str(path.relative_to(ROOT / "python")) for path in sources} <= names
    assert {"kiln/licenses/llvm-19-dev", "kiln/licenses/nanobind"} <= names


def test_it_keeps_llvm_to_itself_and_brings_its_libraries(venv):
    [extension] = venv.glob("lib/*/site-packages/kiln/*.so")
    assert exported_symbols(extension) == {"PyInit__core"}
    bundled = list(venv.glob("lib/*/site-packages/kiln_compiler.libs/*"))
    needed = set().union(*map(needed_libraries, [extension, *bundled]))
    # manylinux promises zlib.
    assert needed - {path.name.partition(".so")[0] for path in bundled} <= {*STANDARD_LIBRARIES, "libz"}


def test_the_command_needs_no_toolchain_and_no_checkout(python, venv, bare, check_outputs, tmp_path):
    # The loader notes each library that these, or any process they start, bring in.
    traced = bare | {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    output_of("kiln", "compile", "model.onnx", env=traced)
    output_of("kiln", "run", "model.kiln", "--input", "in.npz", "--output", "out.npz", env=traced)
    check_outputs()

    logs = [log.read_text() for log in tmp_path.glob("loaded.*")]
    assert len(logs) == 2
    libraries = [Path(path) for path in re.findall(r"calling init: (.+)", "".join(logs))]
    assert any(path.is_relative_to(venv) for path in libraries)
    # The Pythons of `make wheels` lie in the checkout too.
    own_python = Path(python).resolve().parents[1]
    assert [
        path for path in libraries if path.is_relative_to(ROOT) and not path.is_relative_to(own_python)
    ] == []
    assert [path for path in libraries if re.search("llvm|lld|clang", path.name, re.IGNORECASE)] == []


def test_the_module_runs_a_model(bare, check_outputs):
    script = 'numpy.savez("out.npz", **kiln.compile("model.onnx").run(dict(numpy.load("in.npz"))))'
    output_of("python", "-c", f"import kiln, numpy; {script}", env=bare)
    check_outputs()


def test_it_shares_a_process_with_the_llvm_of_pocl(bare):
    script = """
import kiln, numpy
x = kiln.placeholder((4,), name="x")
s = kiln.Schedule([x], [kiln.compute((4,), lambda i: x[i] * 2, name="y")])
for target in ["cpu", "opencl", "cpu"]:
    print(kiln.build(s, target=target).run({"x": numpy.arange(4, dtype="float32")})["y"])
"""
    # PoCL runs the system's linker.
    environment = bare | {"PATH": f"{bare['PATH']}:/usr/bin"}
    assert output_of("python", "-c", script, env=environment) == "[0. 2. 4. 6.]\n" * 3


def test_the_command_s_version_and_statuses(bare):
    assert output_of("kiln", "--version", env=bare) == f"kiln {kiln.__version__}\n"
    for arguments, status in [(["inspect", "absent.onnx"], 1), (["inspect"], 2)]:
        process = subprocess.run(["kiln", *arguments], env=bare, capture_output=True, text=True)
        assert (process.returncode, process.stderr[:6]) == (status, "error:")


def test_the_readme(wheel, venv, tmp_path):
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist" / wheel.name).symlink_to(wheel)
    follow("README.md", tmp_path, venv)
    assert np.load(tmp_path / "out.npz")["probabilities"].argmax(axis=1).tolist() == list(range(10))
