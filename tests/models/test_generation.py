"""Pretrained models through streams, against ONNX Runtime."""

import importlib.resources
import sys
import warnings

import numpy as np
import pytest
from downloads import download
from exported import CACHE, unoptimised
from pages import ROOT, output_of
from resident import peak_growth

import kiln

pytestmark = pytest.mark.slow

SMOLLM2, DISTILGPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "config.json", "generation_config.json"]


def by_genai(repository):
    path = CACHE / f"{repository}-genai/model.onnx"
    if not path.with_name("genai_config.json").exists():
        checkpoint = download(repository, *TOKENIZER_FILES, "model.safetensors").parent
        builder = importlib.resources.files("onnxruntime_genai") / "models/builder.py"
        places = ["-i", checkpoint, "-o", path.parent, "-c", CACHE / "builder"]
        output_of(sys.executable, builder, *places, "-p", "fp32", "-e", "cpu")
    return path


def by_pytorch(repository):
    import torch
    import transformers

    path = CACHE / f"{repository}-dynamo/model.onnx"
    if path.exists():
        return path

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)

        def forward(self, tokens, mask, past):
            cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)) if past else None)
            logits = self.network(tokens, attention_mask=mask, past_key_values=cache).logits
            return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    def ones(length):
        return torch.ones(2, length, dtype=torch.int64)

    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        step = Step().eval()
        _, *past = step(ones(5), ones(5), [])
        parts = [f"{i // 2}.{('key', 'value')[i % 2]}" for i in range(len(past))]
        program = torch.onnx.export(
            step,
            (ones(3), ones(8), [part.clone() for part in past]),
            input_names=["input_ids", "attention_mask", *(f"past_key_values.{part}" for part in parts)],
            output_names=["logits", *(f"present.{part}" for part in parts)],
            dynamic_shapes=(
                {0: "batch", 1: "new"},
                {0: "batch", 1: "total"},
                [{0: "batch", 2: "past"}] * len(past),
            ),
            verbose=False,
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    program.save(path, external_data=True)
    return path


def feeds_of(model, text, seen):
    rows = {
        "input_ids": text[seen:],
        "attention_mask": [1] * len(text),
        "position_ids": range(seen, len(text)),
    }
    return {port.name: np.array([rows[port.name]]) for port in model.inputs}


@pytest.mark.parametrize(
    ("repository", "export"),
    [(SMOLLM2, by_genai), (SMOLLM2, by_pytorch), (DISTILGPT2, by_pytorch)],
)
def test_greedy_tokens_are_onnx_runtime_s(repository, export):
    import tokenizers

    path = export(repository)
    model, session = kiln.compile(path, state="auto"), unoptimised(path)
    assert {state.axis for state in model.state} == {2}
    tokenizer = tokenizers.Tokenizer.from_file(str(download(repository, "tokenizer.json")))
    text = tokenizer.encode("A compiler turns a program into machine code. " * 40 + "It does so by").ids

    stream = model.stream()
    stream.run(feeds_of(model, text[:1], 0))
    caches = {name: cache[:, :, :0] for name, cache in stream.state.items()}
    stream.reset()
    for _ in range(64):
        feeds = feeds_of(model, text, stream.length)
        expected, *grown = session.run(["logits", *(state.output for state in model.state)], feeds | caches)
        caches = {state.input.name: cache for state, cache in zip(model.state, grown, strict=True)}
        logits = stream.run(feeds)["logits"]
        np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4 * abs(expected).max())
        text.append(int(logits[0, -1].argmax()))
        assert text[-1] == expected[0, -1].argmax()


def test_8000_tokens_take_the_size_of_their_cache():
    model = kiln.compile(by_genai(SMOLLM2), state="auto", last_position="logits")
    text = list(range(1000, 9000))
    model.run(feeds_of(model, text[:1], 0))
    stream = model.stream()

    def read():
        for end in [*range(500, 7900, 500), *range(7900, 8001)]:
            stream.run(feeds_of(model, text[:end], stream.length))

    growth = peak_growth(read)
    assert growth < 1.5 * sum(cache.nbytes for cache in stream.state.values())


def test_chat():
    folder = by_genai(SMOLLM2).parent
    questions = "What is the capital of France?\nAnd of Italy?\n"
    command = [sys.executable, "-m", "kiln.chat", folder, "--temperature", "0", "--max-tokens", "40"]
    replies = output_of(*command, input=questions)
    assert replies.index("Paris") < replies.index("Rome")


def test_whisper_transcribes_through_a_stream(spoken, tmp_path):
    import scipy

    scipy.io.wavfile.write(tmp_path / "speech.wav", int(spoken["rate"]), spoken["steady"])
    lines = output_of(sys.executable, ROOT / "examples/transcribe.py", tmp_path / "speech.wav").splitlines()
    assert "compiler" in lines[0]
    assert lines[-1] == "ONNX Runtime agrees."


def test_a_voice_detector_keeps_its_state(spoken):
    path = importlib.resources.files("silero_vad") / "data/silero_vad.onnx"
    stream, session = kiln.compile(path, state="auto").stream(), unoptimised(path)
    sound = np.interp(np.arange(0, 44100, spoken["rate"] / 16000), np.arange(44100), spoken["steady"][:44100])
    sound = np.concatenate([np.zeros(5000), sound], dtype="float32")
    state, chances = np.zeros((2, 1, 128), "float32"), []
    for start in range(0, len(sound) - 576, 512):
        feeds = {"input": sound[None, start : start + 576], "sr": np.array(16000)}
        expected, state = session.run(None, feeds | {"state": state})
        np.testing.assert_allclose(stream.run(feeds)["output"], expected, atol=1e-4)
        chances.append(expected.item())
    assert min(chances) < 0.1 < 0.9 < max(chances)
