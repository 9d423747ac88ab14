"""The emulator's counts, on kernels whose costs are known."""

import json
import subprocess
import sys
from pathlib import Path

import cuda_counts
import numpy as np
import onnx
import pytest
from driver_api import CudaError, kernel_source, launch
from graphs import Graph, data, op

pytestmark = pytest.mark.emulated

X = np.arange(8192, dtype="float32")
BUFFERS = "const float* __restrict__ x, float* __restrict__ y"


@pytest.fixture
def count(tmp_path, monkeypatch):
    """Launches a kernel on X, a buffer like it and some integers, and returns its line of JSON."""
    path = tmp_path / "counts"
    monkeypatch.setenv("KILN_EMU_COUNTS", str(path))

    def counts(source, *integers, threads=32, blocks=1, x=X):
        counts.result = launch(
            source, x, np.zeros_like(X), *integers, grid=(blocks, 1, 1), block=(threads, 1, 1)
        )
        return json.loads(path.read_text().splitlines()[-1])

    return counts


# Each kernel serves many cases, so that it compiles once. Lane t takes element t / share * stride.
SHARED = kernel_source(
    f"{BUFFERS}, long long bytes, long long stride, long long share",
    """
    __shared__ __align__(16) char kiln_shared[16384];
    float (&tile)[4096] = *(float (*)[4096])(kiln_shared + 0);
    half_bits (&halves)[8192] = *(half_bits (*)[8192])(kiln_shared + 0);
    const int i = threadIdx.x / share * stride;
    float own[8] = {};
    if (bytes == 2) own[0] = halves[i];
    if (bytes == 4) tile[i] = own[i % 8];
    if (bytes == 8) *(vec<float, 2>*)(own + 0) = *(const vec<float, 2>*)(tile + 2 * i);
    if (bytes == 16) *(vec<float, 4>*)&tile[4 * i] = *(const vec<float, 4>*)(own + 4);
    if (bytes == 32) *(vec<float, 8>*)(own + 0) = *(const vec<float, 8>*)(tile + 8 * i);
    if (bytes == -1) kiln_load_matrix(halves + 8 * i);
    if (bytes == -2) kiln_copy_async(tile + 4 * i, x, false);
    """,
    threads=32,
)
MATRIX, COPY = -1, -2


@pytest.mark.parametrize(
    ("width", "stride", "share", "requests", "conflicts"),
    [
        (4, 1, 1, 1, 0),
        (4, 2, 1, 1, 1),
        (4, 32, 1, 1, 31),
        (4, 33, 1, 1, 0),
        (4, 0, 1, 1, 0),
        (4, 32, 8, 1, 3),
        (2, 1, 1, 1, 0),
        (2, 64, 1, 1, 31),
        (8, 1, 1, 1, 0),
        (8, 2, 1, 1, 2 * 1),
        (8, 16, 16, 1, 0),
        (16, 1, 1, 1, 0),
        (16, 8, 1, 1, 4 * 7),
        (16, 9, 1, 1, 0),
        (16, 8, 8, 1, 0),
        (32, 1, 1, 2, 2 * 4 * 1),
        (MATRIX, 4, 1, 1, 4 * 3),
        (MATRIX, 5, 1, 1, 0),
        (COPY, 1, 1, 1, 0),
        (COPY, 2, 1, 1, 4 * 1),
    ],
)
def test_bank_conflicts(count, width, stride, share, requests, conflicts):
    overall = count(SHARED, width, stride, share)["overall"]
    assert overall["shared"] == {"requests": requests, "conflicts": conflicts}
    assert [overall[path]["requests"] for path in ("copies", "loads", "stores")] == [0, 0, 0]


GLOBAL = kernel_source(
    f"{BUFFERS}, long long first, long long stride, long long turns, long long has_barriers",
    """
    for (int k = 0; k < turns; ++k) {
      y[threadIdx.x * stride + k] = x[first + threadIdx.x * stride + k];
      if (has_barriers) __syncthreads();
    }
    """,
    threads=64,
)


def figures(requests, *names):
    return [requests[name] for name in names]


@pytest.mark.parametrize(
    ("first", "stride", "sectors", "used"),
    [(0, 1, 4, 1), (1, 1, 5, 0.8), (0, 2, 8, 0.5), (0, 8, 32, 0.125), (0, 0, 1, 0.125)],
)
def test_sectors(count, first, stride, sectors, used):
    # The host keeps a buffer of this size 16 bytes off a sector's start, where the device would not.
    overall = count(GLOBAL, first, stride, 1, 0, threads=64, x=X[:1020])["overall"]
    assert figures(overall["loads"], "requests", "sectors_per_request", "used") == [2, sectors, used]
    assert overall["stores"]["used"] == (1 if stride == 1 else used)


@pytest.mark.parametrize("path", ["loads", "stores"])
@pytest.mark.parametrize(("has_barriers", "block_used"), [(0, 1), (1, 0.125)])
def test_a_block_s_union_ends_at_a_barrier(count, path, has_barriers, block_used):
    counts = count(GLOBAL, 0, 8, 8, has_barriers, threads=64)
    assert figures(counts["overall"][path], "requests", "used", "block_used") == [16, 0.125, block_used]
    assert figures(counts["main_loop"], "steps", "barriers") == ([8, 1] if has_barriers else [1, 0])
    assert counts["main_loop"][path] == counts["overall"][path]
    np.testing.assert_array_equal(count.result[:512], X[:512])


@pytest.mark.parametrize("order", ["forward", "reverse"])
def test_masked_lanes_stay_with_their_own_turn(count, monkeypatch, order):
    monkeypatch.setenv("KILN_EMU_ORDER", order)
    body = """
        const int t = threadIdx.x;
        for (int i = 0; i < 2; ++i)
          for (int j = 0; j < 2; ++j) y[t] += t / 8 == 2 * i + j ? x[t] : 0.0f;
    """
    counts = count(kernel_source(BUFFERS, body, 32))
    # Each lane reads x once. Grouping the lanes' first reads would give one request of four sectors.
    assert figures(counts["overall"]["loads"], "requests", "sectors", "used") == [4 + 4, 4 + 4 * 4, 1]
    assert counts["overall"]["stores"]["requests"] == 4


PIPELINE = kernel_source(
    f"{BUFFERS}, long long drains",
    """
    __shared__ __align__(16) float tile[3 * 256];
    const int t = threadIdx.x;
    for (int k = 0; k < 2; ++k) {
      kiln_copy_async(tile + k * 256 + 4 * t, x + 4 * t, true);
      kiln_await_copies(lag<2>());
    }
    float sum = x[t * 8];
    #pragma unroll 1
    for (int step = 0; step < 5; ++step) {
      __syncthreads();
      if (step < 3) kiln_copy_async(tile + (step + 2) % 3 * 256 + 4 * t, x + 8 * t, t < 48);
      kiln_await_copies(lag<2>());
      if (drains) {
        kiln_await_copies(lag<0>());
        __syncthreads();
      }
      for (int i = 0; i < 2; ++i) sum += tile[step % 3 * 256 + 2 * t + i];
    }
    for (int i = 0; i < 2; ++i) __syncthreads();
    y[t] = sum;
    """,
    threads=64,
)


@pytest.mark.parametrize(("drains", "step"), [(0, [5, 1, 1, 2 * 64 * 16]), (1, [5, 2, 2, 0])])
def test_the_main_loop(count, drains, step):
    counts = count(PIPELINE, drains, threads=64)
    loop, overall = counts["main_loop"], counts["overall"]
    assert figures(loop, "steps", "barriers", "waits", "bytes_in_flight") == step
    assert loop["shared"] == {"requests": 2 * (3 + 10), "conflicts": 2 * 10}
    assert figures(loop["copies"], "requests", "sectors", "used") == [2 * 3, 48 * 3, 0.5]
    assert figures(overall["copies"], "requests", "sectors") == [2 * 5, 48 * 3 + 32 * 2]
    assert [loop[path]["requests"] for path in ("loads", "stores")] == [0, 0]
    assert [overall[path]["requests"] for path in ("loads", "stores")] == [2, 2]

    lines = ["", *Path(counts["source"]).read_text().splitlines()]
    assert "step < 5" in lines[loop["line"]]
    [culprit] = [line for line, paths in counts["lines"].items() if paths.get("shared", {}).get("conflicts")]
    assert "sum +=" in lines[int(culprit)]


MARK = "if (threadIdx.x == 0) y[blockIdx.x] = 1;"


def test_a_few_blocks_stand_for_a_launch(count, monkeypatch):
    source = kernel_source(BUFFERS, MARK, 32)
    assert count(source, blocks=8)["overall"]["stores"]["requests"] == 8
    monkeypatch.setenv("KILN_EMU_BLOCKS", "2")
    counts = count(source, blocks=8)
    assert figures(counts, "kernel", "grid", "block", "counted_blocks") == ["test", [8, 1, 1], [32, 1, 1], 2]
    assert counts["overall"]["stores"]["requests"] == 2
    assert count.result.nonzero()[0].tolist() == [2, 6]

    # Later kernels may take these for indices, so all are written.
    assert count(kernel_source("const float* x, long long* y", MARK, 32), blocks=8)["counted_blocks"] == 2
    assert count.result.view("int64").sum() == 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"KILN_EMU_BLOCKS": "few"}, "KILN_EMU_BLOCKS is a whole number"),
        ({"KILN_EMU_BLOCKS": "1", "KILN_EMU_COUNTS": ""}, "KILN_EMU_BLOCKS needs KILN_EMU_COUNTS"),
        ({"KILN_EMU_COUNTS": "."}, "cannot write to '.', which KILN_EMU_COUNTS names"),
    ],
)
def test_wrong_settings(count, monkeypatch, settings, message):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(CudaError, match=message):
        count(kernel_source(BUFFERS, MARK, 32))


@pytest.fixture
def model(tmp_path):
    onnx.save(Graph(op.Relu(data(64, 1024))).model, tmp_path / "relu.onnx")
    return tmp_path / "relu.onnx"


def test_a_file_that_was_not_built_for_counting_is_refused(model, tmp_path):
    kiln = (cuda_counts.EMULATOR, cuda_counts.KILN)
    cuda_counts.output_of(*kiln, "compile", model, "--target", "cuda", "-o", tmp_path / "relu.kiln")
    with pytest.raises(RuntimeError, match="cannot be counted: compile it again with KILN_EMU_COUNTS set"):
        cuda_counts.output_of(*kiln, "bench", tmp_path / "relu.kiln", KILN_EMU_COUNTS=str(tmp_path / "c"))


def test_every_byte_of_a_model_is_seen(model):
    [counts] = cuda_counts.count_launches(model, blocks=None)
    for path in ("loads", "stores"):
        assert figures(counts["overall"][path], "bytes", "used") == [64 * 1024 * 4, 1]
    resources = cuda_counts.resources_of(model)[counts["kernel"]]
    assert (resources.registers > 0, resources.spilled_bytes) == (True, 0)


@pytest.mark.slow
def test_the_table(tmp_path):
    onnx.save(Graph(op.MatMul(data(256, 1024), data(1024, 256))).model, tmp_path / "product.onnx")
    command = [sys.executable, cuda_counts.__file__, tmp_path / "product.onnx"]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    for part in ("launches on cuda:arch=sm_90, mixed", "| its main loop |", "Registers, sm_80"):
        assert part in text
