"""Runs PyTorch's own operator samples through torch.compile under `strict`, against eager mode.

python tests/pytorch/op_db.py [--samples N] [--jobs N] [--gradients] [--dynamic] [NAME ...]
"""

import argparse
import collections
import concurrent.futures
import faulthandler
import itertools
import logging
import re
import sys
import warnings
from typing import NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

# The jiterator has no CPU form.
ENTRIES = {entry.full_name: entry for entry in op_db if "jiterator" not in entry.name}
DTYPES = [torch.float32, torch.int64]
# Their elements are random or undefined, so only shapes and types can be compared.
UNDEFINED = re.compile(
    r"empty|rand|dropout|bernoulli|multinomial|uniform|cauchy|exponential|geometric|normal($|\.)|rrelu|lowrank"
)


BATCH = 24
# The worst first. A sample is untraced if PyTorch's own tracing, without Kiln, fails on it or gets it wrong.
KINDS = ["wrong", "crashed", "refused", "passed", "untraced"]


class Outcome(NamedTuple):
    kind: str
    detail: str = ""


def samples_of(entry, dtype, most, gradients):
    """Spread over all that it has, since neighbours differ little."""
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", dtype, requires_grad=gradients))
    chosen = samples if len(samples) <= most else [samples[i * len(samples) // most] for i in range(most)]
    return [(sample.input, sample.args, sample.kwargs) for sample in chosen]


def results_of(entry, samples, backend=None, **options):
    def run(batch):
        return [entry.op(first, *args, **kwargs) for first, args, kwargs in batch]

    def copy(x):
        if x.layout != torch.strided or x.is_contiguous() or 0 in x.stride() or "as_strided" in entry.name:
            return x.detach().requires_grad_(x.requires_grad) if "resize" not in entry.name else x.clone()
        return x.new_empty_strided(x.shape, x.stride()).copy_(x.detach()).requires_grad_(x.requires_grad)

    if entry.name == "topk":
        # Which of several equal elements it takes is unspecified.
        samples = [
            (x + torch.randperm(x.numel(), generator=torch.manual_seed(0)).view(x.shape) * 100, *rest)
            for x, *rest in samples
        ]
    torch.compiler.reset()
    inputs = tree_map_only(torch.Tensor, copy, samples)
    if "norm" in entry.name:
        # Running statistics are updated in place.
        inputs = tree_map_only(torch.Tensor, lambda x: x if x.requires_grad else x.clone(), inputs)
    results = tree_leaves((torch.compile(run, backend=backend, **options) if backend else run)(inputs))
    leaves = [x for x in tree_leaves(inputs) if isinstance(x, torch.Tensor) and x.requires_grad]
    ends = [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad and x.is_floating_point()]
    if not leaves or not ends:
        return results
    seeds = [torch.arange(x.numel()).sin().view(x.shape).to(x.dtype) for x in ends]
    return [*results, *torch.autograd.grad(ends, leaves, seeds, allow_unused=True, materialize_grads=True)]


def difference(entry, actual, expected):
    if UNDEFINED.search(entry.full_name):
        actual, expected = tree_map_only(torch.Tensor, lambda x: (x.shape, str(x.dtype)), (actual, expected))
        return "" if actual == expected else f"{actual} is not {expected}"
    for got, want in zip(actual, expected, strict=True):
        is_float = isinstance(want, torch.Tensor) and (want.is_floating_point() or want.is_complex())
        if not is_float and not isinstance(want, torch.Tensor | int | float):
            continue
        # A sum's error follows its terms, and not the result that is left when they cancel.
        dense = want.detach().to_dense().abs().nan_to_num(0, 0, 0) if is_float else None
        scale = max(float(dense.max()), 1) if is_float and dense.numel() else 1
        tolerances = {"rtol": 1e-4, "atol": 1e-5 * scale} if is_float else {}
        try:
            torch.testing.assert_close(got, want, equal_nan=True, **tolerances)
        except AssertionError as mismatch:
            return " ".join(str(mismatch).split())
    return ""


def is_as_near_to_float64(entry, samples, actual, expected):
    """Where a sample is so ill-conditioned that eager mode is off too, float64 settles it."""
    wide = tree_map_only(torch.Tensor, lambda x: x.double() if x.dtype == torch.float32 else x, samples)
    if UNDEFINED.search(entry.full_name) or torch.float64 not in entry.supported_dtypes("cpu"):
        return False
    for got, want, exact in zip(actual, expected, results_of(entry, wide), strict=True):
        if not difference(entry, [got], [want]):
            continue
        is_comparable = (
            isinstance(want, torch.Tensor)
            and want.dtype == got.dtype == torch.float32
            and want.shape == got.shape
        )
        if not is_comparable or not (got - exact).abs().max() <= 2 * (want - exact).abs().max() < torch.inf:
            return False
    return True


def attempt(entry, samples, backend, **options):
    expected = results_of(entry, samples)
    try:
        actual = results_of(entry, samples, backend, **options)
    except Exception as error:
        refusal = re.search(r"Kiln lacks (.*)", str(error))
        if refusal:
            return Outcome("refused", refusal[1])
        return Outcome("crashed", " ".join(f"{type(error).__name__}: {error}".split())[:300])
    found = difference(entry, actual, expected)
    is_wrong = found and not is_as_near_to_float64(entry, samples, actual, expected)
    return Outcome("wrong", found) if is_wrong else Outcome("passed")


def check_together(entry, samples, **options):
    outcome = attempt(entry, samples, "kiln", options={"strict": True}, **options)
    if outcome.kind in ("passed", "refused"):
        return [outcome]
    if len(samples) > 1:
        half = len(samples) // 2
        parts = [
            part
            for each in (samples[:half], samples[half:])
            for part in check_together(entry, each, **options)
        ]
        return [outcome] if all(part.kind == "passed" for part in parts) else parts
    if attempt(entry, samples, "aot_eager", **options).kind != "passed":
        return [Outcome("untraced", outcome.detail)]
    shown = tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}", samples[0])
    return [Outcome(outcome.kind, f"{outcome.detail} for {shown}")]


def check(name, dtype, most=8, gradients=False, dynamic=False):
    """The worst outcome of the entry's samples."""
    entry = ENTRIES[name]
    samples = samples_of(entry, dtype, most, gradients)
    batches = [samples[first : first + BATCH] for first in range(0, max(len(samples), 1), BATCH)]

    def worst(fullgraph):
        outcomes = (check_together(entry, batch, dynamic=dynamic, fullgraph=fullgraph) for batch in batches)
        return min(itertools.chain(*outcomes), key=lambda outcome: KINDS.index(outcome.kind))

    # Only in one graph is it sure that no sample passes by running in eager mode.
    whole = worst(fullgraph=True)
    if whole.kind != "untraced":
        return whole
    broken = worst(fullgraph=False)
    return Outcome("passed with graph breaks") if broken.kind == "passed" else broken


def is_of_core_aten(refusal):
    """Whether a refusal is for operators of Core ATen alone, and so counts against Kiln."""
    names = re.findall(r"\b(aten|prims)\.(\w+)(?:\.(\w+))?", refusal)
    overloads = [
        getattr(getattr(getattr(torch.ops, space), op), form or "default") for space, op, form in names
    ]
    return bool(overloads) and all(torch.Tag.core in overload.tags for overload in overloads)


def cases(names=ENTRIES, gradients=False):
    supports = "supported_backward_dtypes" if gradients else "supported_dtypes"
    return [
        (name, dtype)
        for name in names
        for dtype in DTYPES
        if dtype in getattr(ENTRIES[name], supports)("cpu")
    ]


def _check_case(job):
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    return job, check(*job)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ENTRIES))
    parser.add_argument("--samples", type=int, default=8, help="the most for each entry and type")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--gradients", action="store_true")
    parser.add_argument("--dynamic", action="store_true")
    given = parser.parse_args()
    jobs = [
        (*case, given.samples, given.gradients, given.dynamic) for case in cases(given.names, given.gradients)
    ]
    counts = collections.Counter()
    with concurrent.futures.ProcessPoolExecutor(given.jobs, initializer=faulthandler.enable) as pool:
        for (name, dtype, *_), (kind, detail) in pool.map(_check_case, jobs):
            kind = "refused, of Core ATen" if kind == "refused" and is_of_core_aten(detail) else kind
            counts[kind] += 1
            if kind != "passed":
                print(f"{kind}: {name} {dtype}: {detail}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return counts["wrong"] + counts["crashed"] > 0


if __name__ == "__main__":
    sys.exit(main())
