"""Transcribes up to 30 seconds of English speech with Whisper-tiny. The decoder runs through a stream, which
holds the keys and values of the sound from the first step on, and those of the text as it grows.

python examples/transcribe.py speech.wav
"""

import sys

import numpy as np
import onnxruntime
import scipy
import transformers
from huggingface_hub import hf_hub_download

import kiln

if len(sys.argv) != 2:
    sys.exit(__doc__)
LONGEST_TEXT = 200
processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
encoder_file, decoder_file = (
    hf_hub_download("Xenova/whisper-tiny", f"onnx/{name}.onnx")
    for name in ("encoder_model", "decoder_model_merged")
)

rate, samples = scipy.io.wavfile.read(sys.argv[1])
sound = scipy.signal.resample_poly(samples.reshape(len(samples), -1).mean(axis=1), 16_000, rate)
features = processor(sound / np.abs(sound).max(), sampling_rate=16_000, return_tensors="np").input_features
heard = kiln.compile(encoder_file).run({"input_features": features})["last_hidden_state"]

opening = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
text = processor.tokenizer.convert_tokens_to_ids(opening)
stream = kiln.compile(decoder_file, state="auto").stream()
while text[-1] != processor.tokenizer.eos_token_id and len(text) < LONGEST_TEXT:
    feeds = {
        "input_ids": np.array([text[stream.length :]]),
        "encoder_hidden_states": heard,
        "use_cache_branch": np.array([stream.length > 0]),
    }
    text.append(int(stream.run(feeds)["logits"][0, -1].argmax()))
print(processor.decode(text, skip_special_tokens=True).strip())

# Given the whole text at once, and no cache, ONNX Runtime must choose the same token at each position.
reference = onnxruntime.InferenceSession(decoder_file)
feeds = {name: cache[:, :, :0] for name, cache in stream.state.items()}
feeds |= {
    "input_ids": np.array([text[:-1]]),
    "encoder_hidden_states": heard,
    "use_cache_branch": np.array([False]),
}
chosen = reference.run(["logits"], feeds)[0][0].argmax(axis=1)
np.testing.assert_array_equal(chosen[len(opening) - 1 :], text[len(opening) :])
print("ONNX Runtime agrees.")
