"""`kiln pack`, `kiln-measure` and `kiln profile --measured`, with PoCL for the phone."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, data, onnx_runtime, op, weights
from opencl_tools import BUILD, KILN, call, shim

import kiln

MEASURE = BUILD / "kiln-measure"
FEATURES = op.Relu(op.Conv(data("batch", 4, 6, 6), weights(8, 4, 3, 3)))
GRAPH = Graph(op.Conv(FEATURES, weights(4, 8, 1, 1)), op.ArgMax(data(3, 5), axis=1))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    onnx.save(GRAPH.model, folder / "model.onnx")
    options = ["--target", "adreno", "--precision", "mixed", "--dim", "batch=2..4"]
    call([KILN, "pack", folder / "model.onnx", *options, "-o", folder / "pack"])
    (folder / "times.json").write_text(call([MEASURE, folder / "pack", "--runs", 3]))
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def error_of(*command, status=1):
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "")
    return result.stderr


def test_a_pack_holds_the_model_s_true_results(folder):
    index = json.loads((folder / "pack/results.json").read_text())
    inputs, outputs = (
        {name: np.load(folder / "pack" / file) for name, file in index[kind].items()}
        for kind in ("inputs", "outputs")
    )
    assert_close(outputs.values(), onnx_runtime(GRAPH.model)(inputs))
    assert index["tolerance"] == 2e-2


def test_it_lists_the_same_devices():
    for options in ([], ["--json"]):
        assert call([MEASURE, "--devices", *options]) == call([KILN, "devices", *options])


def test_the_times_are_shown_on_a_machine_with_no_device(folder):
    times = json.loads((folder / "times.json").read_text())
    assert (times["runs"], times["profiled_runs"], times["inputs"]["x0"]) == (3, 3, [2, 4, 6, 6])
    assert 0 < times["seconds"]["min"] <= times["seconds"]["p50"] <= times["seconds"]["max"]
    assert "Portable Computing Language" in times["device"]

    def profile(*options):
        command = [KILN, "profile", folder / "pack/model.kiln", "--measured", folder / "times.json"]
        return call([*command, *options], {"KILN_OPENCL_LIBRARY": "/no/such.so"})

    figures = json.loads(profile("--json", "--by-launch"))
    assert [(row["name"], row["seconds"], row["flops"]) for row in figures["kernels"]] == [
        (launch["kernel"], launch["seconds"], launch["flops"]) for launch in times["launches"]
    ]
    assert figures["seconds"] > 0
    assert (figures["device"], figures["latency_seconds"]) == (times["device"], times["seconds"])
    table = profile("--html", folder / "page.html", "--trace", folder / "trace.json")
    assert f"measured on {times['device']}" in table
    for text in (table, (folder / "page.html").read_text(), (folder / "trace.json").read_text()):
        assert times["launches"][0]["kernel"] in text


def test_kernels_are_built_once_and_can_be_kept(folder):
    def builds():
        (folder / "log").write_text("")
        call([MEASURE, folder / "pack", "--runs", 1, "--cache", folder / "cache"], shim(log=folder / "log"))
        return (folder / "log").read_text().count("clCreateProgramWithSource")

    assert [builds(), builds()] == [1, 0]


def change(path, position, value):
    array = np.load(path)
    array[position] = value
    np.save(path, array)


def test_each_mismatch_is_reported(folder):
    change(folder / "pack/output_0.npy", (1, 2, 3, 0), 1000)
    change(folder / "pack/output_1.npy", 2, 9)
    lines = error_of(MEASURE, folder / "pack").splitlines()
    assert "does not give the saved results, to within 0.02" in lines[0]
    assert "1 of its 128 elements differ; the first, at [1, 2, 3, 0], is" in lines[1]
    assert lines[1].endswith("and 20 is allowed")
    assert lines[2].endswith("instead of 9")


def test_a_tolerance_can_be_given(folder):
    assert "elements differ" in error_of(MEASURE, folder / "pack", "--tolerance", "1e-7")
    for wrong in ("nan", "inf", "-1"):
        assert "must be a finite number" in error_of(MEASURE, folder / "pack", f"--tolerance={wrong}")


def test_nan_matches_nothing(folder):
    change(folder / "pack/input_0.npy", ..., np.nan)
    assert "nan instead of" in error_of(MEASURE, folder / "pack", "--tolerance", "1e30")
    change(folder / "pack/output_0.npy", ..., np.nan)
    assert "128 of its 128 elements differ" in error_of(MEASURE, folder / "pack")

    given = f"x0={folder}/pack/input_0.npy"
    message = error_of(KILN, "pack", folder / "model.onnx", "--input", given, "-o", folder / "other")
    assert "these inputs give NaN" in message
    assert not (folder / "other").exists()


def test_another_file_can_take_the_model_s_place(folder):
    kiln.compile(GRAPH.model).save(folder / "cpu.kiln")
    (folder / "cpu.json").write_text(
        call([MEASURE, folder / "pack", "--model", folder / "cpu.kiln", "--runs", 1])
    )
    assert "measured on the CPU" in call(
        [KILN, "profile", folder / "cpu.kiln", "--measured", folder / "cpu.json"]
    )
    message = error_of(KILN, "profile", folder / "cpu.kiln", "--measured", folder / "times.json")
    assert "a measurement of another model" in message


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda times: times.pop("seconds"), "not what kiln-measure prints"),
        (lambda times: times.update(version=2), "in version 2 of the format"),
        (lambda times: times["launches"].pop(), "do not suit the model"),
        (lambda times: times["last_run"]["sizes"].pop(), "do not suit the model"),
        (lambda times: times["last_run"]["events"][0].update(launch=99), "do not suit the model"),
    ],
)
def test_a_damaged_measurement(folder, edit, message):
    times = json.loads((folder / "times.json").read_text())
    edit(times)
    (folder / "times.json").write_text(json.dumps(times))
    assert message in error_of(
        KILN, "profile", folder / "pack/model.kiln", "--measured", folder / "times.json"
    )


def test_a_damaged_pack(folder):
    index = folder / "pack/results.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"outputs": {}}))
    assert "no result is saved for it" in error_of(MEASURE, folder / "pack")
    os.truncate(folder / "pack/input_1.npy", 130)
    assert "input_1.npy: the file is truncated" in error_of(MEASURE, folder / "pack")
    index.write_text("{")
    assert "not what 'kiln pack' writes" in error_of(MEASURE, folder / "pack")
    assert "nowhere/results.json" in error_of(MEASURE, folder / "nowhere")


def test_wrong_calls(folder):
    model, times = folder / "pack/model.kiln", folder / "times.json"
    assert "a folder or --devices is required" in error_of(MEASURE, status=2)
    assert "needs the .kiln file" in error_of(
        KILN, "profile", folder / "model.onnx", "--measured", times, status=2
    )
    assert "excludes" in error_of(KILN, "profile", model, "--measured", times, "--roofs", status=2)
    assert "would overwrite" in error_of(
        KILN, "profile", model, "--measured", times, "--trace", times, status=2
    )
    given = f"x0={folder}/pack/input_0.npy"
    message = error_of(KILN, "pack", folder / "model.onnx", "--input", given, "-o", folder / "pack", status=2)
    assert "would overwrite" in message
