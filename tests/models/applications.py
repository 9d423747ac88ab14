"""Uses a published application as its manual does: applications.py RUNTIME APPLICATION OUT.npz ARGUMENT...

RUNTIME is "kiln" or "onnxruntime", and decides nothing but the call of `install`.
"""

import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
LINES = ["Kiln compiles models", "Invoice 20481 is due", "The quick brown fox"]
SENTENCES = [
    "A compiler turns a model into kernels.",
    "Bread.",
    "The kiln was fired overnight, and by the morning the glaze on every pot had turned a deep green.",
]


def rapidocr():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr_onnxruntime import RapidOCR

    page = Image.new("RGB", (640, 300), "white")
    for row, line in enumerate(LINES):
        ImageDraw.Draw(page).text((30, 30 + 85 * row), line, "black", ImageFont.load_default(44))
    found, _ = RapidOCR()(np.array(page))
    boxes, texts, scores = zip(*found, strict=True)
    return {"boxes": boxes, "texts": texts, "scores": scores}


def silero_vad(speech):
    import silero_vad
    import torch

    model, audio = silero_vad.load_silero_vad(onnx=True), torch.tensor(np.load(speech))
    answers = {"version": silero_vad.__version__}
    for rate, samples in [(16000, audio), (8000, audio[::2])]:
        spans = silero_vad.get_speech_timestamps(samples, model, sampling_rate=rate)
        answers[f"spans at {rate}"] = [(span["start"], span["end"]) for span in spans]
        batch = torch.stack([samples, samples.flip(0)])
        answers[f"probabilities at {rate}"] = model.audio_forward(batch, rate).numpy()
    return answers


def magika():
    from magika import Magika

    files = ["tests/conftest.py", "src/onnx/wire.cpp", "docs/reference.md", "Makefile", "docs/speedup.svg"]
    results = Magika().identify_paths([ROOT / file for file in files])
    return {
        "labels": [str(result.output.label) for result in results],
        "scores": [result.score for result in results],
    }


def fastembed(folder):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, specific_model_path=folder, local_files_only=True)
    return {"embeddings": list(model.embed(SENTENCES, batch_size=2))}


def piper(model):
    import onnxruntime
    from piper import PiperVoice, SynthesisConfig

    onnxruntime.set_seed(0)
    voice = PiperVoice.load(model)

    def say(**settings):
        chunks = voice.synthesize(f"{SENTENCES[0]} {SENTENCES[2]}", SynthesisConfig(**settings))
        return np.concatenate([chunk.audio_float_array for chunk in chunks])

    steady = say(noise_scale=0, noise_w_scale=0)
    return {"rate": voice.config.sample_rate, "steady": steady, "first": say(), "second": say()}


if __name__ == "__main__":
    runtime, application, output, *arguments = sys.argv[1:]
    if runtime == "kiln":
        import kiln.onnxruntime

        kiln.onnxruntime.install()
    np.savez(output, **globals()[application](*arguments))
    has_onnxruntime = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    assert has_onnxruntime == (runtime == "onnxruntime")
