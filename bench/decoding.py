"""Measures prompts and steps of language models, beside ONNX Runtime and llama.cpp."""

import argparse
import ctypes
import statistics
import time
from pathlib import Path
from typing import Protocol

import language_models
import machine
import numpy as np
import onnxruntime
import results
from peak import Bandwidth
from tables import speedup_of
from turns import REST_SECONDS

import kiln

PROMPT, DEEP, STEPS, ROUNDS = 512, 2048, 16, 5
CAPACITY = DEEP + 256
# Each engine rounds an int4 model's activations in its own way.
TOLERANCES = {"fp32": 2e-3, "int4": 5e-2}


class Engine(Protocol):
    def feed(self, tokens: np.ndarray, seen: int) -> np.ndarray:
        """The scores of the next token, where these follow the first `seen` of those that it has read."""


def feeds_for(tokens: np.ndarray, seen: int) -> dict[str, np.ndarray]:
    return {"input_ids": tokens[None], "attention_mask": np.ones((1, seen + len(tokens)), "int64")}


class Kiln:
    def __init__(self, path: Path, threads: int) -> None:
        model = kiln.compile(path, state="auto", threads=threads)
        self._stream = model.stream()
        self.cache_shape = model.state[0].input.shape[1::2]
        self.bytes_per_token = 4 * len(model.state) * int(np.prod(self.cache_shape))

    def feed(self, tokens: np.ndarray, seen: int) -> np.ndarray:
        if self._stream.length > seen:
            self._stream.truncate(seen)
        return self._stream.run(feeds_for(tokens, seen))["logits"][0, -1]


class OnnxRuntime:
    """One buffer is both the past and the present, as ONNX Runtime GenAI has it."""

    def __init__(self, path: Path, threads: int, heads: int, width: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._binding = self._session.io_binding()
        self._logits = np.zeros((1, 1, self._session.get_outputs()[0].shape[-1]), "float32")
        self._outputs = {"logits": onnxruntime.OrtValue.ortvalue_from_numpy(self._logits)}
        for port in self._session.get_outputs()[1:]:
            cache = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((1, heads, CAPACITY, width), "float32"))
            self._binding.bind_ortvalue_input(port.name.replace("present", "past_key_values"), cache)
            self._outputs[port.name] = cache
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)

    def feed(self, tokens: np.ndarray, seen: int) -> np.ndarray:
        feeds = feeds_for(tokens, seen)
        for name, value in feeds.items():
            self._binding.bind_cpu_input(name, value)
        self._session.run_with_iobinding(self._binding)
        return self._logits[0, -1].copy()


class LlamaCpp:
    def __init__(self, path: Path, threads: int) -> None:
        import llama_cpp

        llama_cpp._logger.set_verbose(False)
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = CAPACITY, threads, threads
        self._library, self._context = llama_cpp, llama_cpp.llama_init_from_model(model, options)
        self._words = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def feed(self, tokens: np.ndarray, seen: int) -> np.ndarray:
        self._library.llama_memory_seq_rm(self._library.llama_get_memory(self._context), 0, seen, -1)
        batch = (ctypes.c_int32 * len(tokens))(*tokens)
        if self._library.llama_decode(self._context, self._library.llama_batch_get_one(batch, len(tokens))):
            raise RuntimeError("llama.cpp cannot decode")
        return np.ctypeslib.as_array(
            self._library.llama_get_logits_ith(self._context, -1), [self._words]
        ).copy()


def check(engines: dict[str, Engine], tokens: np.ndarray, tolerance: float) -> None:
    for seen, end in [(0, 100), (100, 101)]:
        scores = {name: engine.feed(tokens[seen:end], seen) for name, engine in engines.items()}
        wanted = scores["onnxruntime"]
        for name, own in scores.items():
            if not (error := np.linalg.norm(own - wanted) / np.linalg.norm(wanted)) <= tolerance:
                raise ValueError(f"{name} gives a wrong result: the relative error is {error:.1e}")


def seconds_for(engine: Engine, tokens: np.ndarray, seen: int, count: int) -> float:
    """Of one prompt, or the median of several steps."""
    times = []
    for start in range(seen, seen + (STEPS if count == 1 else 1)):
        began = time.perf_counter()
        engine.feed(tokens[start : start + count], start)
        times.append(time.perf_counter() - began)
    time.sleep(REST_SECONDS)
    return statistics.median(times)


def measure(name: str, threads: int) -> None:
    family, precision = name.split()
    path = language_models.smollm2(precision) if family == "SmolLM2-135M" else language_models.random_llama()
    ours = Kiln(path, threads)
    engines: dict[str, Engine] = {"kiln": ours, "onnxruntime": OnnxRuntime(path, threads, *ours.cache_shape)}
    works = {f"A prompt of {PROMPT}": (0, PROMPT), f"A step after {PROMPT}": (PROMPT, 1)}
    if family == "SmolLM2-135M":
        engines["llama_cpp"] = LlamaCpp(language_models.smollm2_gguf(precision), threads)
        works[f"A step after {DEEP:,}"] = DEEP, 1
    tokens = np.resize(np.random.default_rng(0).integers(1000, 5000, 17), CAPACITY)
    check(engines, tokens, TOLERANCES[precision])

    bandwidth, weight_bytes = Bandwidth(threads), language_models.multiplied_bytes(path)
    for work, (seen, count) in works.items():
        for engine in engines.values() if seen > PROMPT else []:
            engine.feed(tokens[PROMPT:seen], PROMPT)
        seconds: dict[str, list[float]] = {engine: [] for engine in engines}
        reading = []
        for _ in range(ROUNDS if count == 1 else 3):
            reading.append((weight_bytes + seen * ours.bytes_per_token) / bandwidth.sample())
            for title, engine in engines.items():
                seconds[title].append(seconds_for(engine, tokens, seen, count))
        facts = {
            "model": name,
            "threads": threads,
            "work": work,
            "tokens": count,
            "machine": machine.describe(),
        }
        record = facts | {"seconds": seconds, "reading": reading}
        results.write("decoding", f"{name}/{threads}/{work}", record)
        print(f"{name}, {threads} threads. {work}: {speedup_of(record):.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "starts", nargs="*", default=[""], help="how the models' names begin; by default, all"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    args = parser.parse_args()
    for name in ("SmolLM2-135M int4", "SmolLM2-135M fp32", "Llama-3.2-1B int4"):
        for threads in args.threads if name.startswith(tuple(args.starts)) else []:
            measure(name, threads)


if __name__ == "__main__":
    main()
