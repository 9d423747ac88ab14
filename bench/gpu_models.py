"""Whole models at batch 1: Kiln's results against PyTorch's, and the latency of each."""

import copy
import functools
from collections.abc import Callable

import models
import numpy as np
import torch
from gpu_tools import DEVICE, Session, check, relative_error, wall_seconds

FP32_TOLERANCE = 1e-3
HALF_TOLERANCE = 2e-2


class Peer:
    """A PyTorch model that, like `kiln bench`, takes its inputs from the host and brings its result back."""

    def __init__(self, name: str, dtype: torch.dtype) -> None:
        torch.backends.mha.set_fastpath_enabled(True)  # Exporting turns it off.
        model, inputs = build(name)
        self.model = copy.deepcopy(model).to(DEVICE, dtype)
        self.dtype = dtype
        self.on_host = list(inputs.values())
        self.on_device = [x.to(DEVICE) for x in self.on_host]

    def compute(self) -> torch.Tensor:
        return self.model(*(x.to(self.dtype) if x.is_floating_point() else x for x in self.on_device)).float()

    def run(self, compute: Callable[[], torch.Tensor]) -> np.ndarray:
        for to, source in zip(self.on_device, self.on_host, strict=True):
            to.copy_(source, non_blocking=True)
        return compute().cpu().numpy()

    def capture(self) -> Callable[[], torch.Tensor]:
        graph = torch.cuda.CUDAGraph()
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # Whatever is set up on first use must not be captured.
            self.compute()
        torch.cuda.current_stream().wait_stream(side)
        # The outer stream is restored even if a model cannot be captured.
        with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side):
            result = self.compute()

        def replay() -> torch.Tensor:
            graph.replay()
            return result

        return replay

    def milliseconds(self, prepare: Callable[[], Callable[[], torch.Tensor]], runs: int) -> str:
        try:
            compute = prepare()
            return f"{1e3 * wall_seconds(lambda: self.run(compute), runs):.3f}"
        except RuntimeError as error:  # That is PyTorch's failure, and not Kiln's.
            return f"failed: {str(error).splitlines()[0][:60]}"


build = functools.lru_cache(maxsize=1)(models.build)


@functools.cache
def reference(name: str, dtype: torch.dtype) -> np.ndarray:
    peer = Peer(name, dtype)
    return peer.run(peer.compute)


def tolerance(name: str, precision: str) -> float:
    """Random weights can magnify rounding, so in half precision PyTorch's own error sets the scale."""
    if precision == "fp32":
        return FP32_TOLERANCE
    own_error = relative_error(reference(name, torch.float16), reference(name, torch.float32))
    return max(HALF_TOLERANCE, 3 * own_error if np.isfinite(own_error) and own_error < 1 else 0)


def kiln_cells(session: Session, name: str, target: str, precision: str) -> list[str]:
    """The error and the latency."""
    path, _ = models.load(name)
    inputs = path.with_suffix(".npz")
    compiled = session.compile(path, target, precision)
    expected, allowed = reference(name, torch.float32), tolerance(name, precision)
    error = max(check(session.result(compiled, inputs, runs), expected, allowed) for runs in (1, 3))
    seconds = session.kiln("bench", compiled, "--input", inputs, "--runs", session.runs)["seconds"]["p50"]
    return [f"{error:.1e}", f"{1e3 * seconds:.3f}"]


def comparison_cells(session: Session, name: str, precision: str, with_compile: bool) -> list[str]:
    cells = kiln_cells(session, name, "cuda", precision)
    peer = Peer(name, torch.float32 if precision == "fp32" else torch.float16)
    cells.append(peer.milliseconds(lambda: peer.compute, session.runs))
    cells.append(peer.milliseconds(peer.capture, session.runs) if DEVICE == "cuda" else "not run")
    if with_compile:
        cells.append(
            peer.milliseconds(lambda: torch.compile(peer.compute, mode="reduce-overhead"), session.runs)
        )
    return cells
