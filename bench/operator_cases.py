"""One node of each family of operators, in shapes that real models give it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

Feeds = dict[str, np.ndarray]
Case = tuple[onnx.ModelProto, Feeds]

random = np.random.default_rng(0)


@dataclass
class Fed:
    """An input of the model. Any other operand is a constant."""

    value: np.ndarray
    open_axes: tuple[int, ...] = ()


def normal(*shape: int) -> np.ndarray:
    return random.standard_normal(shape).astype(np.float32)


def data(*shape: int) -> Fed:
    return Fed(normal(*shape))


def picture(channels: int, side: int) -> Fed:
    return Fed(normal(1, channels, side, side), (0, 2, 3))


def signal(channels: int, length: int) -> Fed:
    return Fed(normal(1, channels, length), (0, 2))


def tokens(count: int, width: int) -> Fed:
    return Fed(normal(1, count, width), (0, 1))


def indices(limit: int, *shape: int) -> Fed:
    return Fed(random.integers(0, limit, shape))


def boxes(count: int, side: float, size: float) -> np.ndarray:
    corners = random.uniform(0, side - size, (count, 2))
    return np.hstack([corners, corners + random.uniform(size / 4, size, (count, 2))]).astype(np.float32)


def node(op: str, *operands: object, outputs: int = 1, **attributes: object) -> Case:
    make = onnx.helper
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    inputs, constants, feeds = [], [], {}
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, Fed):
            feeds[name] = value = operand.value
            shape = [f"n{axis}" if axis in operand.open_axes else n for axis, n in enumerate(value.shape)]
            inputs.append(
                make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(value.dtype), shape)
            )
        elif operand is not None:
            constants.append(onnx.numpy_helper.from_array(np.asarray(operand), name))
    results = [make.make_empty_tensor_value_info(f"y{i}") for i in range(outputs)]
    only = make.make_node(op, names, [result.name for result in results], **attributes)
    graph = make.make_graph([only], op, inputs, results, constants)
    return make.make_model(graph, opset_imports=[make.make_opsetid("", 21)], ir_version=10), feeds


def suppression(count: int, classes: int, least_score: float) -> Case:
    limits = [count], np.float32([0.5]), np.float32([least_score])
    return node("NonMaxSuppression", Fed(boxes(count, 800, 120)[None]), data(1, classes, count), *limits)


def recurrent(op: str, gates: int) -> Case:
    weights = normal(2, gates * 256, 512) / 23, normal(2, gates * 256, 256) / 16
    return node(op, Fed(normal(100, 1, 512), (0,)), *weights, hidden_size=256, direction="bidirectional")


def regions(samples: int) -> Case:
    size = {"output_height": 7, "output_width": 7, "sampling_ratio": samples}
    return node("RoiAlign", picture(256, 50), Fed(boxes(300, 50, 20)), indices(1, 300), **size)


def resize(mode: str, *scales: float) -> Case:
    return node("Resize", picture(64, 80), None, np.float32([1, 1, *scales]), mode=mode)


CASES: dict[str, Callable[[], Case]] = {
    "Conv, depthwise in time": lambda: node("Conv", signal(512, 500), normal(512, 1, 31), group=512),
    "Conv, dilated in time": lambda: node("Conv", signal(128, 4000), normal(128, 128, 7), dilations=[3]),
    "Conv, in groups": lambda: node("Conv", picture(256, 28), normal(256, 8, 3, 3), group=32, pads=[1] * 4),
    "Conv, to one channel": lambda: node("Conv", signal(32, 40000), normal(1, 32, 7), pads=[3, 3]),
    "Conv, of a volume": lambda: node("Conv", data(1, 16, 24, 24, 24), normal(32, 16, 3, 3, 3)),
    "ConvTranspose, 2 x 2": lambda: node(
        "ConvTranspose", picture(128, 64), normal(128, 64, 2, 2), strides=[2, 2]
    ),
    "ConvTranspose, 3 x 3": lambda: node(
        "ConvTranspose", picture(128, 32), normal(128, 64, 3, 3), strides=[2, 2]
    ),
    "ConvTranspose, in time": lambda: node(
        "ConvTranspose", signal(256, 400), normal(256, 128, 16), strides=[8]
    ),
    "ConvTranspose, depthwise": lambda: node(
        "ConvTranspose", signal(512, 200), normal(512, 1, 3), strides=[2], group=512
    ),
    "MatMul, of activations": lambda: node("MatMul", Fed(normal(12, 200, 64), (1,)), data(12, 64, 200)),
    "Einsum": lambda: node("Einsum", data(8, 100, 256), data(8, 256, 32, 32), equation="bqc,bchw->bqhw"),
    "LSTM": lambda: recurrent("LSTM", 4),
    "GRU": lambda: recurrent("GRU", 3),
    "MaxPool": lambda: node("MaxPool", picture(64, 112), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    "MaxPool, 13 x 13": lambda: node("MaxPool", picture(256, 20), kernel_shape=[13, 13], pads=[6] * 4),
    "AveragePool": lambda: node("AveragePool", picture(192, 35), kernel_shape=[3, 3], pads=[1] * 4),
    "GlobalAveragePool": lambda: node("GlobalAveragePool", picture(256, 56)),
    "Resize, nearest": lambda: resize("nearest", 2, 2),
    "Resize, linear": lambda: resize("linear", 2, 2),
    "Resize, cubic": lambda: resize("cubic", 1.5, 1.5),
    "GridSample": lambda: node("GridSample", data(8, 32, 80, 80), Fed(normal(8, 300, 12, 2) / 2)),
    "RoiAlign": lambda: regions(2),
    "RoiAlign, adaptive": lambda: regions(0),
    "DepthToSpace": lambda: node("DepthToSpace", picture(64, 128), blocksize=2, mode="CRD"),
    "Pad, by reflection": lambda: node("Pad", picture(64, 128), [0, 0, 1, 1] * 2, mode="reflect"),
    "Transpose": lambda: node("Transpose", picture(96, 56), perm=[0, 2, 3, 1]),
    "Tile": lambda: node("Tile", tokens(200, 256), [4, 1, 2]),
    "Concat": lambda: node("Concat", tokens(500, 384), tokens(500, 128), axis=2),
    "Softmax": lambda: node("Softmax", tokens(200, 2000)),
    "Softmax, over channels": lambda: node("Softmax", picture(21, 128), axis=1),
    "LayerNormalization": lambda: node("LayerNormalization", tokens(500, 768), normal(768), normal(768)),
    "InstanceNormalization": lambda: node(
        "InstanceNormalization", signal(128, 12000), normal(128), normal(128)
    ),
    "GroupNormalization": lambda: node(
        "GroupNormalization", picture(128, 64), normal(128), normal(128), num_groups=32
    ),
    "LRN": lambda: node("LRN", picture(96, 55), size=5),
    "ReduceSum, down columns": lambda: node("ReduceSum", tokens(1000, 768), [1]),
    "ReduceMax, of short rows": lambda: node("ReduceMax", tokens(25200, 80), [2]),
    "ArgMax": lambda: node("ArgMax", tokens(8, 150000), axis=2),
    "ArgMax, over channels": lambda: node("ArgMax", picture(21, 256), axis=1),
    "CumSum": lambda: node("CumSum", signal(9, 100000), 2),
    "CumSum, down columns": lambda: node("CumSum", data(512, 2048), 0),
    "TopK": lambda: node("TopK", Fed(normal(1, 150000), (1,)), [50], outputs=2),
    "TopK, of short rows": lambda: node("TopK", tokens(2000, 64), [4], outputs=2),
    "TopK, of everything": lambda: node("TopK", data(1, 50000), [50000], outputs=2),
    "NonMaxSuppression, 80 classes": lambda: suppression(8400, 80, 3),
    "NonMaxSuppression, one class": lambda: suppression(4000, 1, -9),
    "NonZero": lambda: node("NonZero", Fed(normal(1000, 500) > 1)),
    "Unique": lambda: node("Unique", indices(5000, 50000)),
    "Gather, of rows": lambda: node("Gather", data(30000, 384), indices(30000, 2000)),
    "Gather, of columns": lambda: node("Gather", data(512, 2000), indices(2000, 1000), axis=1),
    "GatherElements": lambda: node("GatherElements", data(512, 2000), indices(2000, 512, 500), axis=1),
    "ScatterND, adding rows": lambda: node(
        "ScatterND", data(5000, 64), indices(5000, 40000, 1), data(40000, 64), reduction="add"
    ),
    "ScatterElements": lambda: node(
        "ScatterElements", data(1000, 512), indices(1000, 500, 512), data(500, 512), reduction="max"
    ),
    "OneHot": lambda: node("OneHot", indices(1000, 500), 1000, np.float32([0, 1])),
    "Trilu": lambda: node("Trilu", data(1000, 1000)),
    "Where": lambda: node("Where", Fed(normal(1, 500, 768) > 0), tokens(500, 768), np.float32(0)),
    "Sin": lambda: node("Sin", signal(128, 4000)),
    "Atan": lambda: node("Atan", signal(128, 4000)),
    "Pow": lambda: node("Pow", Fed(abs(normal(128, 4000))), np.float32(0.3)),
    "Softplus": lambda: node("Softplus", signal(128, 4000)),
    "Gelu": lambda: node("Gelu", tokens(500, 1536)),
    "DFT, of an open length": lambda: node("DFT", Fed(normal(1, 16384, 1), (1,))),
    "DFT, of an open prime length": lambda: node("DFT", Fed(normal(1, 10007, 1), (1,))),
    "STFT": lambda: node("STFT", Fed(normal(1, 48000, 1), (1,)), 256, normal(1024)),
}
