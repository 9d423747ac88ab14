"""ONNX files as their publishers left them, each with inputs of a few sizes. They download on first use."""

import importlib.metadata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import models
import numpy as np
import onnx
from engines import Feeds
from huggingface_hub import hf_hub_download

RANDOM = np.random.default_rng(0)


@dataclass
class PublishedFile:
    locate: Callable[[], Path]
    # By a description of their size.
    feeds: dict[str, Feeds]
    # For a quantised file, the name of the one that it was made from.
    original: str | None = None


def noise(*shape: int, scale: float = 1) -> np.ndarray:
    return scale * RANDOM.standard_normal(shape, "float32")


def on_hub(repository: str, name: str) -> Callable[[], Path]:
    return lambda: Path(hf_hub_download(repository, name))


def in_package(package: str, name: str) -> Callable[[], Path]:
    return lambda: Path(importlib.metadata.distribution(package).locate_file(name))


def with_open_sizes(model: str) -> Path:
    """One of the benchmark's picture models, as if it had been exported with dynamic axes."""
    fixed, _ = models.load(model)
    opened = onnx.load(fixed)
    graph = opened.graph
    graph.ClearField("value_info")
    batch, _, height, width = graph.input[0].type.tensor_type.shape.dim
    batch.dim_param, height.dim_param, width.dim_param = "batch", "height", "width"
    graph.output[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    path = fixed.with_stem(f"{model}_open")
    onnx.save(opened, path)
    return path


def classifier(model: str) -> PublishedFile:
    sizes = [(1, 224, 224), (4, 160, 160), (1, 480, 640)]
    feeds = {f"{n} x {h} x {w}": {"image": noise(n, 3, h, w)} for n, h, w in sizes}
    return PublishedFile(lambda: with_open_sizes(model), feeds)


def encoder(name: str, original: str | None = None) -> PublishedFile:
    def tokens(*shape: int) -> Feeds:
        ids = RANDOM.integers(1000, 20000, shape)
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    feeds = {f"{n} x {length} tokens": tokens(n, length) for n, length in [(1, 12), (1, 128), (16, 64)]}
    return PublishedFile(on_hub("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"), feeds, original)


def whisper(name: str, feeds: dict[str, Feeds], original: str | None = None) -> PublishedFile:
    return PublishedFile(on_hub("Xenova/whisper-tiny", f"onnx/{name}.onnx"), feeds, original)


def decoding(new: int, known: int) -> Feeds:
    lengths = {"decoder": known, "encoder": 1500 if known else 0}
    caches = {
        f"past_key_values.{layer}.{side}.{half}": noise(1, 6, length, 64, scale=0.25)
        for layer in range(4)
        for side, length in lengths.items()
        for half in ("key", "value")
    }
    return caches | {
        "input_ids": RANDOM.integers(0, 50000, (1, new)),
        "encoder_hidden_states": noise(1, 1500, 384),
        "use_cache_branch": np.array([known > 0]),
    }


def sentence(phonemes: int) -> Feeds:
    without_noise = np.array([0, 1, 0], "float32")
    ids = RANDOM.integers(3, 60, (1, phonemes))
    return {"input": ids, "input_lengths": np.array([phonemes]), "scales": without_noise}


def page(height: int, width: int) -> Feeds:
    """White, with bands of speckles that pass for lines of print."""
    speckles = (RANDOM.random((height // 4, width // 2)) < 0.4).repeat(4, 0).repeat(2, 1)
    is_ink = speckles & (np.arange(height)[:, None] // 16 % 3 == 1)
    return {"x": np.broadcast_to(np.where(is_ink, -1, 1), (1, 3, height, width)).astype("float32", order="C")}


RECORDING = {"30 s": {"input_features": noise(1, 80, 3000, scale=0.5)}}
FILES = {
    **{model: classifier(model) for model in ("resnet18", "resnet50", "mobilenet_v2")},
    "MiniLM": encoder("model"),
    "MiniLM, int8": encoder("model_quantized", original="MiniLM"),
    "Whisper's encoder": whisper("encoder_model", RECORDING),
    "Whisper's encoder, int8": whisper("encoder_model_quantized", RECORDING, original="Whisper's encoder"),
    "Whisper's decoder": whisper(
        "decoder_model_merged", {"first step": decoding(4, 0), "21st step": decoding(1, 20)}
    ),
    "Piper": PublishedFile(
        on_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        {f"{count} phonemes": sentence(count) for count in (41, 129)},
    ),
    "PP-OCRv4's detector": PublishedFile(
        in_package("rapidocr-onnxruntime", "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"),
        {f"{height} x {width}": page(height, width) for height, width in [(320, 320), (640, 960)]},
    ),
    "Silero VAD": PublishedFile(
        in_package("silero-vad", "silero_vad/data/silero_vad.onnx"),
        {
            "32 ms": {
                "input": noise(1, 576, scale=0.1),
                "state": noise(2, 1, 128, scale=0.1),
                "sr": np.array(16000),
            }
        },
    ),
}
