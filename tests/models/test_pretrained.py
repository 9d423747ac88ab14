"""Pretrained models from Hugging Face, and the examples that use them."""

import subprocess
import sys

import pytest
from exported import EXPORTERS, assert_agrees, export
from pages import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("script", "line", "expected"),
    [
        ("embed_sentences.py", 1, "A compiler can speed up"),
        ("classify_photo.py", 0, "palace"),
        ("generate_text.py", 0, "The capital of France is a city that has"),
    ],
)
def test_example(script, line, expected):
    command = [sys.executable, ROOT / "examples" / script]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    assert expected in lines[line]
    assert lines[-1] == "ONNX Runtime agrees."


def with_plain_signature(network, inputs, outputs, **options):
    """The exporters want tensors by position, and a tuple back."""
    import torch

    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, *values):
            result = self.network(**dict(zip(inputs, values, strict=True)), **options)
            return tuple(result[name] for name in outputs)

    return Plain(), inputs


def detr():
    import sklearn.datasets
    import torch
    import transformers

    photo = torch.tensor(sklearn.datasets.load_sample_image("china.jpg")).permute(2, 0, 1)[None]
    network = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    inputs = {
        "pixel_values": (photo / 255 - 0.45) / 0.225,
        "pixel_mask": torch.ones(1, *photo.shape[2:]).long(),
    }
    return with_plain_signature(network, inputs, ["logits", "pred_boxes"])


def whisper():
    import torch
    import transformers

    chirp = torch.sin(2000 * torch.linspace(0, 5, 80_000) ** 2).numpy()
    extract = transformers.AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
    network = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    inputs = {
        "input_features": extract(chirp, sampling_rate=16_000, return_tensors="pt").input_features,
        "decoder_input_ids": torch.tensor([[50258, 50259, 50359, 50363]]),
        "decoder_attention_mask": torch.ones(1, 4, dtype=torch.int64),
    }
    return with_plain_signature(network, inputs, ["logits", "encoder_last_hidden_state"], use_cache=False)


@pytest.mark.parametrize("build", [detr, whisper])
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_model(build, exporter):
    assert_agrees(*export(build.__name__, exporter, build))
