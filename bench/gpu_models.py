"""Whole models at batch 1: Kiln's results against PyTorch's, and the latency of each."""

import copy
import functools
from collections.abc import Callable

import models
import numpy as np
import torch
from gpu_tools import DEVICE, Session, check, enqueue, on_device, relative_error, to_numpy, wall_seconds

import kiln

FP32_TOLERANCE = 1e-3
HALF_TOLERANCE = 2e-2
WAYS = ["Launched", "Replayed", "From device tensors", "On PyTorch's stream"]


class Peer:
    """A PyTorch model at its best, with its inputs on the device: fused attention, and channels last."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        torch.backends.mha.set_fastpath_enabled(True)  # Exporting turns it off.
        model, inputs = build(name)
        self.model = copy.deepcopy(model).to(DEVICE, dtype)
        self.dtype = dtype
        self.inputs = {name: x.to(DEVICE) for name, x in inputs.items()}
        if isinstance(self.model, models.LastHiddenState):
            self.model.model.set_attn_implementation("sdpa")
            # transformers drops a mask of ones, but only after a look at it that no graph can hold.
            if "attention_mask" in self.inputs and self.inputs["attention_mask"].all():
                del self.inputs["attention_mask"]
                self.model.input_names = list(self.inputs)
        elif dtype == torch.float16:  # cuDNN's tensor cores want this layout.
            self.model.to(memory_format=torch.channels_last)

    def compute(self) -> torch.Tensor:
        inputs = (x.to(self.dtype) if x.is_floating_point() else x for x in self.inputs.values())
        return self.model(*inputs).float()

    def capture(self) -> Callable[[], torch.Tensor]:
        graph = torch.cuda.CUDAGraph()
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # Whatever is set up on first use must not be captured.
            for _ in range(3):
                self.compute()
        torch.cuda.current_stream().wait_stream(side)
        # The outer stream is restored even if a model cannot be captured.
        with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side):
            result = self.compute()

        def replay() -> torch.Tensor:
            graph.replay()
            return result

        return replay

    def compile(self) -> Callable[[], torch.Tensor]:
        torch.compiler.reset()  # Past a few versions of one function, PyTorch would run it eagerly.
        return torch.compile(self.compute, mode="reduce-overhead")

    def milliseconds(self, way: str, runs: int) -> str:
        if way == "PyTorch graph" and DEVICE == "cpu":
            return "needs a GPU"
        prepare = {
            "PyTorch eager": lambda: self.compute,
            "PyTorch graph": self.capture,
            "torch.compile": self.compile,
        }
        try:
            return milliseconds(prepare[way](), runs)
        except RuntimeError as error:  # That is PyTorch's failure, and not Kiln's.
            return f"failed: {str(error).strip().splitlines()[0][:100]}"


build = functools.lru_cache(maxsize=1)(models.build)


def milliseconds(call: Callable[[], object], runs: int) -> str:
    return f"{1e3 * wall_seconds(call, runs):.3f}"


@functools.cache
def reference(name: str, dtype: torch.dtype) -> np.ndarray:
    return Peer(name, dtype).compute().cpu().numpy()


def tolerance(name: str, precision: str) -> float:
    """Random weights can magnify rounding, so in half precision PyTorch's own error sets the scale."""
    if precision == "fp32":
        return FP32_TOLERANCE
    own_error = relative_error(reference(name, torch.float16), reference(name, torch.float32))
    return max(HALF_TOLERANCE, 3 * own_error if np.isfinite(own_error) and own_error < 1 else 0)


def load(
    session: Session, name: str, target: str, precision: str
) -> tuple[kiln.Model, dict[str, np.ndarray]]:
    path, feeds = models.load(name)
    return kiln.load(session.compile(path, target, precision)), feeds


def error_cell(name: str, precision: str, output: object) -> str:
    return f"{check(to_numpy(output), reference(name, torch.float32), tolerance(name, precision)):.1e}"


def first_output(model: kiln.Model, feeds: dict[str, np.ndarray] | dict[str, torch.Tensor]) -> object:
    return next(iter(model.run(feeds).values()))


def result_cells(session: Session, name: str, precision: str) -> list[str]:
    """One for each of WAYS, and the tolerance."""
    model, feeds = load(session, name, "cuda", precision)
    tensors = on_device(feeds)
    outputs = [*(first_output(model, given) for given in (feeds, feeds, tensors)), enqueue(model, tensors)]
    return [*(error_cell(name, precision, output) for output in outputs), f"{tolerance(name, precision):.1e}"]


def latency_cells(session: Session, name: str, precision: str, peers: list[str]) -> list[str]:
    model, feeds = load(session, name, "cuda", precision)
    tensors = on_device(feeds)
    from_host = milliseconds(lambda: model.run(feeds), session.runs)
    error = error_cell(name, precision, enqueue(model, tensors))
    own = milliseconds(lambda: enqueue(model, tensors), session.runs)
    peer = Peer(name, torch.float32 if precision == "fp32" else torch.float16)
    return [error, from_host, own, *(peer.milliseconds(way, session.runs) for way in peers)]


def opencl_cells(session: Session, name: str, target: str) -> list[str]:
    model, feeds = load(session, name, target, "fp32")
    return [
        error_cell(name, "fp32", first_output(model, feeds)),
        milliseconds(lambda: model.run(feeds), session.runs),
    ]
