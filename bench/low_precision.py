"""Measures quantised files, and bfloat16, beside ONNX Runtime and OpenVINO. report.py prints the tables."""

import argparse
import functools
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import engines
import machine
import models
import numpy as np
import onnx
import results
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from reference import reference_of
from tables import speedup_of, threads_text
from turns import take_turns

import kiln

# One flipped rounding changes every later layer, so each engine is held to the float model.
# Kiln may be this much further from it than a peer is.
MOST_ERROR = 1.25

Quantizer = Callable[[Path, Path, engines.Feeds], None]


def quantize_statically(source: Path, destination: Path, feeds: engines.Feeds) -> None:
    class OneBatch(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.waiting = [feeds]

        def get_next(self) -> engines.Feeds | None:
            return self.waiting.pop() if self.waiting else None

    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            prepared, destination, OneBatch(), per_channel=True, activation_type=unsigned
        )


def quantize_dynamically(source: Path, destination: Path, _: engines.Feeds) -> None:
    quantization.quantize_dynamic(source, destination, ["MatMul", "Gather"], per_channel=True)


def quantize_to_int4(source: Path, destination: Path, _: engines.Feeds) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, destination)


FORMS: dict[str, tuple[Quantizer | None, list[str]]] = {
    "static int8": (quantize_statically, ["resnet50", "mobilenet_v2", "inception_v3"]),
    "dynamic int8": (quantize_dynamically, ["minilm", "bert_base", "whisper_encoder"]),
    "int4": (quantize_to_int4, ["bert_base"]),
    "bfloat16": (None, ["resnet50", "minilm", "bert_base"]),
}


def open_engines(path: Path, threads: int, is_quantized: bool) -> dict[str, engines.Run]:
    if is_quantized:
        return {name: open_engine(path, threads) for name, open_engine in engines.OPEN.items()}
    return {
        "kiln": engines.open_kiln(path, threads, precision="bf16"),
        "openvino": engines.open_openvino(path, threads, precision="bf16"),
    }


def measure(model: str, form: str, thread_counts: list[int]) -> None:
    source, feeds = models.load(model)
    truth = reference_of(source, feeds).outputs[0]
    quantize = FORMS[form][0]
    path = source.with_stem(f"{model}_{form.replace(' ', '_')}") if quantize else source
    if quantize and not path.exists():
        quantize(source, path.with_suffix(".part"), feeds)
        path.with_suffix(".part").rename(path)
    for threads in thread_counts:
        calls = {
            name: functools.partial(run, feeds)
            for name, run in open_engines(path, threads, bool(quantize)).items()
        }
        errors = {
            name: float(np.linalg.norm(call()[0] - truth) / np.linalg.norm(truth))
            for name, call in calls.items()
        }
        worst_peer = max(error for name, error in errors.items() if name != "kiln")
        if not errors["kiln"] <= MOST_ERROR * worst_peer:
            raise ValueError(f"kiln gives a wrong result for {model} in {form}: the errors are {errors}")
        record = {
            "model": model,
            "form": form,
            "threads": threads,
            "seconds": take_turns(calls, threads, between=lambda: None),
            "errors": errors,
            "machine": machine.describe(),
        }
        results.write("low_precision", f"{model}/{form}/{threads}", record)
        print(f"{model} in {form} on {threads_text(threads)}: {speedup_of(record):.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    has_bfloat16 = any(dot.left.name == "bfloat16" for dot in kiln.describe_target().dot_instructions)
    for form, (quantize, names) in FORMS.items():
        for model in names if quantize or has_bfloat16 else []:
            measure(model, form, args.threads)


if __name__ == "__main__":
    main()
