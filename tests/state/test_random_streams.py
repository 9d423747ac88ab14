"""Streams against plain runs, over random prompts, steps, truncations, forks, failures and padded batches."""

import copy
import functools
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from decoders import CAPACITY, FORMS, WORDS, PlainStream, decoder, feeds_for
from graphs import assert_close, onnx_runtime

import kiln

TOLERANCE = (1e-4, 1e-4)


@functools.cache
def plain_run(form):
    model = kiln.compile(decoder(form))
    return lambda feeds: model.run(feeds).values()


@dataclass
class Conversation:
    stream: kiln.Stream
    plain: PlainStream
    # Two forms count each sequence's tokens, and are padded on the right. The others pad on the left.
    counts_tokens: bool
    mask: np.ndarray | None = None

    def feeds(self, rng, new):
        if self.mask is None:
            batch = rng.choice([1, 1, 2, 3])
            padding = rng.integers(0, new, (batch, 1)) * (np.arange(batch)[:, None] > 0)
            mask = np.arange(new) < new - padding if self.counts_tokens else np.arange(new) >= padding
        else:
            mask = np.pad(self.mask, [(0, 0), (0, new)], constant_values=1)
        tokens = rng.integers(0, WORDS, (len(mask), new))
        return {"input_ids": tokens, "attention_mask": mask.astype("int64")}

    def run(self, feeds):
        assert_close(self.stream.run(feeds).values(), self.plain.run(feeds).values(), TOLERANCE)
        self.mask = feeds["attention_mask"]

    def fail(self, feeds):
        """The token is found to be bad only once every cache has been written."""
        feeds["input_ids"][0, -1] = WORDS
        with pytest.raises(kiln.Error, match="outside the range"):
            self.stream.run(feeds)

    def truncate(self, length):
        self.stream.truncate(length)
        self.plain.truncate(length)
        self.mask = self.mask[:, :length]

    def reset(self):
        self.stream.reset()
        self.plain.state = self.mask = None

    def fork(self):
        return Conversation(self.stream.fork(), copy.copy(self.plain), self.counts_tokens, self.mask)

    def check_state(self):
        if self.plain.state:
            assert_close(self.stream.state.values(), self.plain.state.values(), TOLERANCE)


def converse(model, form, seed, actions, prompts):
    rng = np.random.default_rng(seed)
    talks = [
        Conversation(model.stream(), PlainStream(plain_run(form), form), form in ("group_query", "scatter"))
    ]
    for _ in range(actions):
        talk = talks[rng.integers(len(talks))]
        length = 0 if talk.mask is None else talk.mask.shape[1]
        action = rng.choice(
            ["step", "step", "step", "prompt", "prompt", "truncate", "fork", "fail", "rewind", "reset"]
        )
        new = 1 if action == "step" else rng.choice(prompts)
        if action == "reset" or length + new > CAPACITY:
            talk.reset()
        elif action == "fork":
            talks.append(talk.fork())
        elif action == "truncate" and length:
            talk.truncate(rng.integers(1, length + 1))
        elif action == "fail":
            talk.fail(talk.feeds(rng, new))
        elif action == "rewind" and talk.counts_tokens and length > 1:
            # A shorter mask makes these forms write over rows that the stream needs if the run then fails.
            kept, talk.mask = talk.mask, talk.mask[:, : length // 2]
            talk.fail(talk.feeds(rng, 2))
            talk.mask = kept
        else:
            talk.run(talk.feeds(rng, new))
        talk.check_state()
    for talk in talks:
        talk.check_state()


@pytest.mark.parametrize("form", FORMS)
def test_on_a_cpu(form):
    model = kiln.compile(decoder(form), state="auto", threads=2)
    assert [state.axis for state in model.state] == [2] * 4
    for seed in range(8):
        converse(model, form, seed, actions=40, prompts=[2, 3, 17, 70, 290])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("gpu", ["opencl", "cuda", pytest.param("adreno", marks=pytest.mark.slow)])
def test_on_a_gpu(form, gpu, cuda):
    model = kiln.compile(decoder(form), state="auto", target=gpu)
    assert [state.axis for state in model.state] == [2] * 4
    converse(model, form, seed=0, actions=25, prompts=[2, 3, 9])


@pytest.mark.parametrize("form", ["concat", "group_query", "attention"])
def test_against_onnx_runtime(form, target):
    stream = kiln.compile(decoder(form), state="auto", target=target).stream()
    theirs = PlainStream(onnx_runtime(decoder(form)), form)
    tokens = np.random.default_rng(0).integers(0, WORDS, CAPACITY)
    cuts = [0, 63, 64, 65, 66, 330, 331, 335]
    for start, end in itertools.pairwise(cuts):
        feeds = feeds_for(tokens[start:end], start)
        assert_close(stream.run(feeds).values(), theirs.run(feeds).values(), TOLERANCE)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("machine", ["cpu", pytest.param("opencl", marks=pytest.mark.slow)])
def test_a_cache_of_float16(form, machine):
    stream = kiln.compile(decoder(form), state="auto", precision="mixed", target=machine).stream()
    plain = PlainStream(plain_run(form), form)
    for tokens, seen in [(range(40), 0), ([7], 40), ([1, 2, 3], 41)]:
        feeds = feeds_for(tokens, seen)
        assert_close(stream.run(feeds).values(), plain.run(feeds).values(), (0, 0.05))
    assert_close(
        stream.state.values(), [cache.astype("float16") for cache in plain.state.values()], (0, 0.03)
    )
