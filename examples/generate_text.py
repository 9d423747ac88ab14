"""Continues a text with DistilGPT-2. One compiled model reads the prompt, and then takes a token at a time
through a stream, whose key-value cache starts empty and grows in place.

python examples/generate_text.py ["a prompt"]
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers

import kiln

REPOSITORY = "distilbert/distilgpt2"
NEW_TOKENS = 20
config = transformers.AutoConfig.from_pretrained(REPOSITORY)
PARTS = [f"{part}{layer}" for layer in range(config.n_layer) for part in ("key", "value")]


def blank_cache(length: int) -> list[np.ndarray]:
    return [np.zeros((1, config.n_head, length, config.n_embd // config.n_head), "float32") for _ in PARTS]


class Step(torch.nn.Module):
    """From new tokens and the cache to the scores of the next token and the longer cache."""

    def __init__(self) -> None:
        super().__init__()
        self.network = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY)

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        mask = torch.ones(1, past[0].shape[2] + tokens.shape[1], dtype=torch.int64)
        logits = self.network(tokens, attention_mask=mask, past_key_values=cache, logits_to_keep=1).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


path = Path.home() / ".cache/kiln/distilgpt2.onnx"
if not path.exists():
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        Step().eval(),
        (torch.ones(1, 3, dtype=torch.int64), [torch.from_numpy(part) for part in blank_cache(5)]),
        input_names=["tokens", *PARTS],
        output_names=["logits", *(f"next_{part}" for part in PARTS)],
        dynamic_shapes=({1: "new"}, [{2: "past"}] * len(PARTS)),
        verbose=False,
    ).save(path)

stream = kiln.compile(path, state="auto").stream()
reference = onnxruntime.InferenceSession(path)
tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)

text = tokenizer.encode(sys.argv[1] if len(sys.argv) > 1 else "The capital of France is a city that")
tokens, cache = list(text), blank_cache(0)
for _ in range(NEW_TOKENS):
    feeds = {"tokens": np.array([tokens])}
    logits = stream.run(feeds)["logits"]
    expected, *cache = reference.run(None, feeds | dict(zip(PARTS, cache, strict=True)))
    np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-3)
    np.testing.assert_equal(logits.argmax(), expected.argmax())
    tokens = [int(logits.argmax())]
    text += tokens
print(tokenizer.decode(text))
print("ONNX Runtime agrees.")
