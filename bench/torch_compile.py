"""Measures torch.compile(backend="kiln") beside eager mode and Inductor."""

import argparse
import copy
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import machine
import models
import results
import torch
import torch._inductor.config
import turns
from tables import speedup_of
from torch.utils._pytree import tree_leaves

TRAINED = ["resnet18", "mobilenet_v2", "minilm"]
TRAINING_BATCH = 4
TOLERANCES = {"frozen": 1e-4, "plain": 1e-4, "training": 2e-3}

Step = Callable[[], list[torch.Tensor]]


def step_of(model: torch.nn.Module, inputs: list[torch.Tensor], engine: str, mode: str) -> Step:
    """One inference, or one forward and backward pass. It returns the result, or the gradients."""
    model, freezes = copy.deepcopy(model), mode == "frozen"
    options = {"strict": True, "freeze": freezes} if engine == "kiln" else None
    forward = model if engine == "eager" else torch.compile(model, backend=engine, options=options)

    def step() -> list[torch.Tensor]:
        with (
            torch.set_grad_enabled(mode == "training"),
            torch._inductor.config.patch(freezing=freezes and engine == "inductor"),
        ):
            result = tree_leaves(forward(*inputs))[0]
            if mode != "training":
                return [result]
            model.zero_grad()
            result.backward(torch.arange(result.numel()).cos().view_as(result))
        return [weight.grad for weight in model.parameters() if weight.grad is not None]

    return step


def measure(name: str, mode: str, threads: int) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    model, example = models.build(name)
    inputs = [torch.cat([x] * (TRAINING_BATCH if mode == "training" else 1)) for x in example.values()]
    steps, first_call, answers = {}, {}, {}
    # Kiln compiles first, and so pays for what Dynamo imports.
    for engine in ("eager", "kiln", "inductor"):
        began = time.perf_counter()
        steps[engine] = step_of(model, inputs, engine, mode)
        answers[engine] = torch.cat([x.flatten() for x in steps[engine]()]).double()
        first_call[engine] = time.perf_counter() - began
        if (
            not (error := (answers[engine] - answers["eager"]).norm() / answers["eager"].norm())
            <= TOLERANCES[mode]
        ):
            raise ValueError(f"{engine} gives a wrong result for {name}: the relative error is {error:.1e}")
    facts = {
        "model": name,
        "mode": mode,
        "threads": threads,
        "machine": machine.describe(),
        "version": torch.__version__,
    }
    record = facts | {"seconds": turns.take_turns(steps, threads, lambda: None), "first_call": first_call}
    results.write("torch_compile", f"{mode}/{name}", record)
    print(f"{name}, {mode}: {speedup_of(record):.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, the common models")
    parser.add_argument("--modes", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    for mode in args.modes:
        for name in args.names or (TRAINED if mode == "training" else models.MODELS):
            # A first call has a process of its own, and finds Inductor's cache empty.
            with (
                tempfile.TemporaryDirectory() as cache,
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
            ):
                os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
                process.submit(measure, name, mode, args.threads).result()


if __name__ == "__main__":
    main()
