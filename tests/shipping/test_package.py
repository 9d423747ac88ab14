"""What `cmake --install` gives, used from outside the checkout."""

import os
import re
import shutil

import c_api
import numpy as np
import onnx
import pytest
from binaries import STANDARD_LIBRARIES, assert_is_small_and_plain, exported_symbols, needed_libraries
from decoders import decoder, greedy_tokens
from graphs import assert_close, onnx_runtime
from pages import ROOT, fenced_blocks, output_of
from sample_models import DIGITS

import kiln

COMPILERS = {"CC": "clang-19", "CXX": "clang++-19"}
HEADER = ROOT / "include/kiln/runtime.h"


def cmake(*arguments):
    return output_of("cmake", *arguments, env=os.environ | COMPILERS)


def configure_and_build(source, folder, *options):
    cmake("-S", source, "-B", folder, "-G", "Ninja", *options)
    cmake("--build", folder, "--parallel", str(os.cpu_count()))
    return folder


def install(build, folder):
    """The prefix is moved afterwards, so nothing in it may know where it lies."""
    cmake("--install", build, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


def build_example(name, prefix, folder):
    source = shutil.copytree(ROOT / "examples" / name, folder / name)
    return configure_and_build(source, folder / f"{name}-build", f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(ROOT / "build", tmp_path_factory.mktemp("package"))


def read_digits(images):
    return onnx_runtime(onnx.load(DIGITS / "digits.onnx"))({"image": images})


def assert_the_c_example_reads_digits(prefix, folder):
    program = build_example("c", prefix, folder) / "run_model"
    images = np.load(DIGITS / "samples.npz")["image"]
    images.tofile(folder / "input0.bin")
    kiln.compile(DIGITS / "digits.onnx").save(folder / "digits.kiln")
    assert output_of(program, "digits.kiln", ".", "10x1x28x28", cwd=folder, env={}) == "probabilities 10x10\n"
    assert_close([np.fromfile(folder / "output0.bin", "float32").reshape(10, 10)], read_digits(images))


def test_the_runtime_is_small_and_plain(tmp_path):
    assert_is_small_and_plain(c_api.PATH, tmp_path)


def test_the_measuring_program_is_plain():
    assert {"libc"} <= needed_libraries(ROOT / "build/kiln-measure") <= STANDARD_LIBRARIES


def test_the_header_declares_what_the_library_exports():
    assert set(re.findall(r"^KILN_API .*?(\w+)\(", HEADER.read_text(), re.MULTILINE)) == exported_symbols(
        c_api.PATH
    )


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_suits_old_and_strict_compilers(language, standard):
    strict = ["-Wall", "-Wextra", "-Wstrict-prototypes", "-pedantic", "-Werror"]
    output_of("clang-19", "-x", language, f"-std={standard}", *strict, "-fsyntax-only", HEADER)


@pytest.mark.slow
def test_the_package_does_not_lead_back_to_the_checkout(prefix):
    files = [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]
    assert files
    assert [file for file in files if str(ROOT) in file.read_text()] == []


@pytest.mark.slow
def test_the_c_example(prefix, tmp_path):
    assert_the_c_example_reads_digits(prefix, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["concat", "group_query"])
def test_the_c_example_that_generates(form, prefix, tmp_path):
    program = build_example("c", prefix, tmp_path) / "generate"
    kiln.compile(decoder(form), state="auto", last_position="logits").save(tmp_path / "decoder.kiln")
    tokens = [3, 1, 4]
    printed = output_of(program, "decoder.kiln", "30", *map(str, tokens), cwd=tmp_path, env={})
    assert list(map(int, printed.split())) == greedy_tokens(form, tokens, 30)


@pytest.mark.slow
def test_the_cpp_example(prefix, tmp_path):
    program = build_example("cpp", prefix, tmp_path) / "kiln_authoring_example"
    assert output_of(program, env={}).count("lengths: 10 20 30\n") == 2


@pytest.mark.slow
def test_the_installed_headers_need_no_others(prefix):
    includes = "".join(f'#include "kiln/{header.name}"\n' for header in prefix.glob("include/kiln/*.h"))
    assert '"kiln/ops.h"' in includes
    output_of(
        "clang++-19", "-std=c++20", "-I", prefix / "include", "-fsyntax-only", "-xc++", "-", input=includes
    )


@pytest.mark.slow
def test_the_manual_s_c_program_builds_with_pkg_config(prefix, tmp_path):
    [source] = [text for language, text in fenced_blocks("docs/deploy.md") if language == "c"]
    (tmp_path / "classify.c").write_text(source)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "cc").symlink_to(shutil.which(COMPILERS["CC"]))
    [package] = prefix.rglob("kiln.pc")
    environment = os.environ | {
        "PATH": f"{prefix}/bin:{tmp_path}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(package.parent),
        "LD_LIBRARY_PATH": str(package.parents[1]),
    }
    lines = "".join(
        text for language, text in fenced_blocks("docs/deploy.md") if language == "sh"
    ).splitlines()
    script = [line for line in lines if line.startswith(("kiln ", "cc ", "./"))]
    output = output_of("bash", "-ec", "\n".join(script), cwd=tmp_path, env=environment)
    printed = np.array(re.findall(r"^\d: (\S+)$", output, re.MULTILINE), "float32")
    assert_close([printed[None]], read_digits(np.zeros((1, 1, 28, 28), "float32")))


@pytest.mark.slow
def test_the_runtime_builds_alone(tmp_path):
    # The folder is kept between runs.
    build = configure_and_build(ROOT, ROOT / "build/runtime-only", "-DKILN_RUNTIME_ONLY=ON")
    assert not re.search("^(LLVM|LLD|Python|GTest)_", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    prefix = install(build, tmp_path)
    [library] = prefix.rglob("libkiln_runtime.so")
    assert_is_small_and_plain(library, tmp_path)
    assert "--target cpu:" in output_of(prefix / "bin/kiln-measure", "--devices")
    assert_the_c_example_reads_digits(prefix, tmp_path)
    with pytest.raises(AssertionError, match="Only Kiln's runtime is installed"):
        build_example("cpp", prefix, tmp_path)
