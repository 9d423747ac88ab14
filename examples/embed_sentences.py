"""Sentence embeddings from all-MiniLM-L6-v2's own ONNX file, compiled once for every batch and length.

python examples/embed_sentences.py ["a sentence" "another" ...]
"""

import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import kiln

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I make my model run faster?",
    "The soup needs more salt.",
    "A compiler can speed up the inference of a neural network by fusing its operators.",
    "Rain is expected on Tuesday.",
]

path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
model = kiln.compile(path)
reference = onnxruntime.InferenceSession(path)
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()
tokenizer.enable_truncation(512)


def embed(sentences: list[str]) -> np.ndarray:
    """A unit vector for each sentence: the mean of its tokens' states."""
    encodings = tokenizer.encode_batch(sentences)
    feeds = {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
    }
    states = model.run(feeds)["last_hidden_state"]
    np.testing.assert_allclose(states, reference.run(None, feeds)[0], rtol=1e-3, atol=1e-4)
    sums = (states * feeds["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


query, *others = sys.argv[1:] or SENTENCES
if not others:
    sys.exit("give a sentence, and at least one more to compare it with")
similarities = embed(others) @ embed([query])[0]
print(query)
for similarity, sentence in sorted(zip(similarities, others, strict=True), reverse=True):
    print(f"{similarity:7.3f}  {sentence}")
print("ONNX Runtime agrees.")
