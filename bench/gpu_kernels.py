"""Single kernels on large tensors, beside the device's copy bandwidth and beside cuBLAS."""

import functools
from collections.abc import Callable

import numpy as np
import onnx
import torch
from gpu_tools import DEVICE, Session, check, device_seconds, enqueue, on_device, print_heading, to_numpy
from onnx import helper, numpy_helper

import kiln

BANDWIDTH_GOAL = 0.85
MATMUL_GOAL = 0.5


def measure(
    session: Session, name: str, model: onnx.ModelProto, x: np.ndarray, expected: np.ndarray, precision: str
) -> float:
    """Checks the result, and returns the time of Kiln's kernels."""
    path = session.scratch / f"{name}.onnx"
    onnx.save(model, path)
    compiled, feeds = kiln.load(session.compile(path, "cuda", precision)), on_device({"x": x})
    check(to_numpy(enqueue(compiled, feeds)), expected, 1e-4 if precision == "fp32" else 1e-2)
    return device_seconds(lambda: enqueue(compiled, feeds), session.runs)


def make_model(nodes: list[onnx.NodeProto], x: np.ndarray, **weights: np.ndarray) -> onnx.ModelProto:
    """From `x` to `y`, which has the same shape."""
    x_info, y_info = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name in "xy"
    )
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "kernel", [x_info], [y_info], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def verdict(share: float, goal: float) -> list[str]:
    return [f"{share:.0%}", f"{goal:.0%}", "met" if share >= goal else "missed"]


def memory_bound_row(
    session: Session, name: str, nodes: list[onnx.NodeProto], oracle: Callable[..., torch.Tensor], side: int
) -> list[str]:
    """Each reads and writes as many bytes as a copy does."""
    x, scale, shift = torch.randn(4 * side, side), torch.randn(side), torch.randn(side)
    source = x.to(DEVICE)
    expected = oracle(source, scale.to(DEVICE), shift.to(DEVICE)).cpu().numpy()
    model = make_model(nodes, x.numpy(), scale=scale.numpy(), shift=shift.numpy())
    seconds = measure(session, name, model, x.numpy(), expected, "fp32")
    copy = torch.empty_like(source)
    copy_seconds = device_seconds(lambda: copy.copy_(source), session.runs)
    rates = [f"{2e-9 * x.numpy().nbytes / time:.0f} GB/s" for time in (seconds, copy_seconds)]
    return rates + verdict(copy_seconds / seconds, BANDWIDTH_GOAL)


def matmul_row(session: Session, side: int) -> list[str]:
    x, w = torch.randn(side, side).half(), (torch.randn(side, side) / side**0.5).half()
    a, b = x.to(DEVICE), w.to(DEVICE)
    model = make_model([helper.make_node("MatMul", ["x", "w"], ["y"])], x.numpy(), w=w.numpy())
    seconds = measure(session, "matmul", model, x.numpy(), (a.float() @ b.float()).cpu().numpy(), "fp16")
    product, transposed = torch.empty_like(a), b.t().contiguous().t()
    # Kiln lays its weights out as it likes, so cuBLAS gets the better of its two layouts.
    peer_seconds = min(
        device_seconds(functools.partial(torch.mm, a, right, out=product), session.runs)
        for right in (b, transposed)
    )
    rates = [f"{2e-12 * side**3 / time:.3g} TFLOP/s" for time in (seconds, peer_seconds)]
    return rates + verdict(peer_seconds / seconds, MATMUL_GOAL)


def report(session: Session, side: int) -> None:
    node = helper.make_node
    cases = {
        "elementwise": (
            [
                node("Mul", ["x", "scale"], ["a"]),
                node("Add", ["a", "shift"], ["b"]),
                node("Relu", ["b"], ["y"]),
            ],
            lambda x, scale, shift: torch.relu(x * scale + shift),
        ),
        "softmax": ([node("Softmax", ["x"], ["y"])], lambda x, *_: torch.softmax(x, -1)),
        "layer_norm": (
            [node("LayerNormalization", ["x", "scale", "shift"], ["y"])],
            lambda x, scale, shift: torch.nn.functional.layer_norm(x, [side], scale, shift),
        ),
        "rms_norm": (
            [
                node("Mul", ["x", "x"], ["squares"]),
                node("ReduceMean", ["squares"], ["mean"], axes=[-1]),
                node("Sqrt", ["mean"], ["root"]),
                node("Div", ["x", "root"], ["unit"]),
                node("Mul", ["unit", "scale"], ["y"]),
            ],
            lambda x, scale, _: x / x.square().mean(-1, keepdim=True).sqrt() * scale,
        ),
    }
    title = (
        f"Kernels: float32 [{4 * side}, {side}] beside a copy, and a float16 {side}^3 matmul beside cuBLAS"
    )
    print_heading(title, "Kernel", "Kiln", "Peer", "Share", "Goal", "")
    for name, (nodes, oracle) in cases.items():
        session.row(name, functools.partial(memory_bound_row, session, name, nodes, oracle, side))
    session.row("matmul", functools.partial(matmul_row, session, side))
