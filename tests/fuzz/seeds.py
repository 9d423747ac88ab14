"""Valid inputs for each parser, for the fuzzers to start from."""

import io
import itertools
import struct
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test.case.node
import onnx.parser

import kiln

SAMPLES = Path(__file__).parents[1] / "formats/1"
# In a .kiln file, the program follows the header, which gives its size.
HEADER_BYTES, PROGRAM_SIZE_AT = 72, 16
TARGETS = [
    "cpu:arch=x86-64-v3,l1=32768,l2=1048576",
    "cpu:arch=aarch64",
    "cuda:arch=sm_90,units=132,max_threads=1024,shared_memory=49152",
    "opencl:vector_bytes=16,max_threads=256,local_memory=32768,fast_local=1,units=16,fp16=0",
    "adreno:max_image_width=8192,max_image_height=8192,max_threads=256,local_memory=16384,fp16=1",
]
MODELS = [
    "g (float[n, 2] x) => (float y) <float[2, 4] w = {1, 2, 3, 4, 5, 6, 7, 8}> { y = MatMul(x, w) }",
    "g (float[3, n] x) => (float y) { y = Softmax(x) }",
    "g (float[9] x, int64[4] i, float[4] u) => (float y) { y = ScatterElements(x, i, u) }",
    "g (int32[n] x) => (int64 y) { y = NonZero(x) }",
    """g (int64 n, float[2] x) => (float y, float rows) {
        y, rows = Loop<body = b (int64 i, bool c, float[2] s) => (bool d, float t, float r) {
            d = Identity(c)  t = local.Twice(s)  r = Neg(s) }>(n, "", x) }
    <domain: "local", opset_import: ["": 21]> Twice (a) => (b) { b = Add(a, a) }""",
]
# For the program in parsers.cpp.
TRACES = [
    "io, ii = split(i, [None, 4])\njo, ji = split(j, [3, None], peel)\nreorder([io, jo, ii, ji])\nunroll(ji)",
    "f = fuse([x, y])\no, l = split(f, [None, 5], shift)\nvectorize(l)",
    "parallel(i)\ncompute_at(p, i)\nreverse_compute_at(d, i)\ndecompose_reduction(c, k)",
    "bind(x, blockIdx.x)\nbind(y, threadIdx.x)",
    "compute_inline(p)\nw = cache_write(c, local)\nreverse_compute_inline(d)",
    "r = cache_read(c, b, shared)\ncompute_at(r, j)\nstorage_align(r, 0, 8, 1)\ndouble_buffer(r)",
    "compute_at(p, k)\nrolling_buffer(p)",
    "transform_layout(p, [r, s] -> [s // 3, r, s % 3], 0.5)",
    "ko, ki = split(k, [None, 4])\nrfactor(ki, 0)\nprefetch(x, c, 2)",
    "first, rest = partition(y, [3])\nmerge([i, x])",
    "t = reindex(c, b)\npad_einsum(c, [5, 3, 1])\ngroup_einsum(c, [1, 1, 1])",
    "decompose_padding(p, u)\nl = add_unit_loop(d)\nset_scope(p, local)\nq = blockize(y)",
    "q = blockize(k)\ntensorize(q, dot_64_f32)",
]


def small_models():
    return [
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "local": 1]> {m}') for m in MODELS
    ]


def onnx_seeds():
    """ONNX's node tests. Each comes again with its short inputs as initializers, since some decide shapes."""
    yield from (model.SerializeToString() for model in small_models())
    with warnings.catch_warnings(action="ignore"):
        cases = onnx.backend.test.case.node.collect_testcases()
    for case in cases:
        # An operator's expansion into others is long, and reaches nothing new.
        if "_expanded" in case.name:
            continue
        case.model.producer_name = case.model.graph.name = ""
        yield case.model.SerializeToString()
        for port, value in zip(case.model.graph.input, case.data_sets[0][0], strict=True):
            if isinstance(value, np.ndarray | np.generic) and value.size <= 16:
                case.model.graph.initializer.append(
                    onnx.numpy_helper.from_array(np.asarray(value), port.name)
                )
        yield case.model.SerializeToString()


def kiln_seeds():
    """Whole files, and their programs alone."""
    with tempfile.NamedTemporaryFile() as file:
        for model, target in itertools.product(small_models(), [TARGETS[0], TARGETS[-1]]):
            kiln.compile(model, target=target).save(file.name)
            whole = Path(file.name).read_bytes()
            (program_size,) = struct.unpack_from("<Q", whole, PROGRAM_SIZE_AT)
            yield from (whole, whole[HEADER_BYTES : HEADER_BYTES + program_size])


def written(write, *arguments, **named):
    file = io.BytesIO()
    write(file, *arguments, **named)
    return file.getvalue()


ARRAYS = [np.ones((2, 3), "<f4"), np.ones((2, 1, 3), ">i8", "F"), np.array(True), np.ones((0, 2), "f2")]


def numpy_seeds():
    for x in ARRAYS:
        yield from (written(np.lib.format.write_array, x, (version, 0)) for version in (1, 2, 3))
        yield from (written(save, x=x, y=ARRAYS[0]) for save in (np.savez, np.savez_compressed))


def ir_seeds():
    yield from (SAMPLES / "functions.kir").read_bytes().split(b"\n\n")
    for model, target, stage in itertools.product(small_models(), TARGETS, ["ir", "scheduled", "lowered"]):
        yield kiln.emit(model, stage, target=target).encode()


SEEDS = {
    "onnx": onnx_seeds,
    "kiln": kiln_seeds,
    "numpy": numpy_seeds,
    "ir": ir_seeds,
    "trace": lambda: map(str.encode, TRACES),
    "target": lambda: map(str.encode, TARGETS),
}
