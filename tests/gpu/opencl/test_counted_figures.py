"""The counting behind bench/adreno.py, against Oclgrind's and against arithmetic."""

import math
import re

import adreno
import pytest
from graphs import data, op, saved, weights
from launch_counts import count_launches
from opencl_tools import KILN, call_under_oclgrind

import kiln

PADS = [1, 1, 1, 1]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Each kind of direct layer. The convolutions have sizes that no tile or group divides."""
    x = op.Conv(data(1, 3, 13, 9), weights(8, 3, 3, 3), weights(8), pads=PADS, strides=[2, 2])
    x = op.Conv(op.Relu(x), weights(12, 8, 3, 3), weights(12), pads=PADS, strides=[1, 2])
    x = op.Conv(op.Relu(x), weights(12, 1, 3, 3), group=12, pads=PADS)
    x = op.Conv(op.Relu(x), weights(10, 12, 1, 1))
    x = op.Conv(op.Relu(x), weights(16, 10, 1, 1))
    x = op.Gemm(op.Flatten(op.GlobalAveragePool(x)), weights(8, 16), weights(8), transB=1)
    return saved(x, tmp_path_factory.mktemp("network"))


def test_a_winograd_layer_counts_its_products_alone(tmp_path):
    x = op.Conv(op.Conv(data(1, 3, 16, 16), weights(64, 3, 1, 1)), weights(64, 64, 3, 3), pads=PADS)
    _, layer = adreno.layers_of(saved(x, tmp_path))
    assert (layer.kind, layer.work) == ("Winograd", 16 * 8 * 8 * 64 * 64)


def counted_by_oclgrind(path):
    """For each kernel: its reads of buffers, its reads of images, and its multiply-adds."""
    compiled = path.with_suffix(".kiln")
    kiln.compile(path, target=adreno.TARGET).save(compiled)
    # Oclgrind's optimiser would merge and drop reads that the source has.
    options = ["--inst-counts", "--build-options", "-cl-opt-disable"]
    printed = call_under_oclgrind([KILN, "bench", compiled, "--runs", "1"], *options)
    counts = {}
    for kernel, table in re.findall(r"for kernel '(\w+)':\n(.*?)\n\n", printed, re.DOTALL):
        rows = [(int(count), name) for count, name in re.findall(r"(\d+) - (.*)", table)]
        counts[kernel] = (
            sum(count for count, name in rows if re.search("load global|vload", name)),
            sum(count for count, name in rows if "read_image" in name),
            sum(count * lanes_of(name) for count, name in rows if re.search(r"fma|fmuladd|_Z3mad", name)),
        )
    return counts


def lanes_of(call):
    return int(match[1]) if (match := re.search(r"v(\d+)_?f", call)) else 1


def test_the_counts_are_oclgrind_s(network):
    counts = count_launches(kiln.emit(network, "lowered", target=adreno.TARGET))
    ours = {kernel: (one.buffer_reads, one.image_reads, one.multiply_adds) for kernel, one in counts.items()}
    assert ours
    assert ours == counted_by_oclgrind(network)


def test_a_layer_s_work_is_that_of_its_definition(network):
    assert [(layer.kind, layer.work) for layer in adreno.layers_of(network)] == [
        ("stem", 7 * 5 * 8 * 27),
        ("dense", 7 * 3 * 12 * 72),
        ("depthwise", 7 * 3 * 12 * 9),
        ("dense", 7 * 3 * 10 * 12),
        ("dense", 7 * 3 * 16 * 10),
        ("matrix-vector", 8 * 16),
    ]


def test_memory_is_a_texel_for_every_four_channels_with_and_without_reuse(tmp_path):
    x = data(1, 3, 7, 5)
    for filters in [(6, 3, 2, 2), (12, 6, 2, 2), (7, 12, 2, 2), (5, 7, 4, 2)]:
        x = op.Relu(op.Conv(x, weights(*filters)))
    first, second, third = 6 * 4 * 2, 5 * 3 * 3, 4 * 2 * 2
    pool, apart = adreno.image_bytes(saved(x, tmp_path))
    assert (pool, apart) == ((first + second) * 16, (first + second + third) * 16)


def test_idle_lanes_of_a_wave_and_tiles_that_stick_out_are_counted():
    (counts,) = count_launches("""
        func rows(x: float32[40]) -> (y: float32[10]) {
          bound(threadIdx.x) for tx in range(4) {
            alloc sums: float32[4] local
            if tx < 3 {
              for k in range(4) {
                let v = if_then_else(ramp(tx * 4, 1, 4) < 10, x[ramp(k * 10 + tx * 4, 1, 4)], 0.0)
                sums[ramp(0, 1, 4)] = fma(v, v, sums[ramp(0, 1, 4)])
              }
            }
          }
        }""").values()
    layer = adreno.Layer("rows", "dense", 40, counts)
    assert (layer.reads, counts.accumulators, layer.idle) == (40, 4, 1 - 10 / (64 * 4))


@pytest.mark.parametrize(("channels", "side", "kernel"), [(128, 28, 3), (96, 28, 1)])
def test_dense_layers_of_common_sizes_read_little_and_seldom_idle(channels, side, kernel, tmp_path):
    x = op.Conv(data(1, 3, side, side), weights(channels, 3, 1, 1))
    x = op.Conv(x, weights(2 * channels, channels, kernel, kernel), pads=[kernel // 2] * 4, strides=[2, 2])
    layer = adreno.layers_of(saved(op.Relu(x), tmp_path))[1]
    assert layer.kind == "dense"
    assert layer.work / layer.reads >= 12
    assert layer.counts.accumulators <= 64
    assert layer.idle <= 0.1
    assert layer.counts.lines <= 6 * layer.counts.wave_reads


def test_the_lines_that_a_wave_reads_are_counted():
    (counts,) = count_launches("""
        func rows(x: float32[64, 64, 4] texture) -> (y: float32[1024]) {
          bound(blockIdx.x) for g in range(2) {
            bound(threadIdx.x) for tx in range(128) {
              y[ramp(tx * 4, 1, 4)] = x[g, tx % 64, ramp(0, 1, 4)] + x[tx % 64, g, ramp(0, 1, 4)]
            }
          }
        }""").values()
    assert (counts.group, counts.wave_reads, counts.lines) == (128, 4, 2 * (16 + 64))


@pytest.fixture(scope="module")
def phone_network(tmp_path_factory):
    """A stem, an inverted residual and a classifier."""
    x = op.Relu(op.Conv(data(1, 3, 112, 112), weights(32, 3, 3, 3), pads=PADS, strides=[2, 2]))
    x = op.Relu(op.Conv(x, weights(96, 32, 1, 1)))
    x = op.Relu(op.Conv(x, weights(96, 1, 3, 3), group=96, pads=PADS))
    x = op.GlobalAveragePool(op.Conv(x, weights(24, 96, 1, 1)))
    x = op.Softmax(op.Gemm(op.Flatten(x), weights(10, 24), transB=1))
    return saved(x, tmp_path_factory.mktemp("network"))


@pytest.mark.parametrize("wave", [64, 128])
def test_every_group_is_whole_waves(phone_network, wave):
    model = kiln.compile(phone_network, target=f"{adreno.TARGET},wave_size={wave}")
    assert {math.prod(launch.group) % wave for launch in model.launches} == {0}


def test_a_stem_reads_texels_and_a_window_those_of_its_neighbours(phone_network):
    stem, _, depthwise, *_ = adreno.layers_of(phone_network)
    assert stem.counts.image_reads > 0
    assert stem.work / stem.reads >= 12
    assert depthwise.counts.lines <= 17 * depthwise.counts.wave_reads
