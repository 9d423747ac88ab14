"""What caches and long prompts cost in memory, and in copies."""

import re

import decoders
import numpy as np
import pytest
from decoders import FORMS, WORDS, decoder, feeds_for, with_names
from graphs import data, op
from resident import peak_growth

import kiln

TOKENS = 8000


def test_a_long_text_takes_the_size_of_its_cache():
    x = data(1, 8, "new", 64, name="x")
    caches = {
        f"present.{i}": op.Concat(data(1, 8, "past", 64, name=f"past.{i}"), op.Mul(x, float(i)), axis=2)
        for i in range(6)
    }
    first_rows = op.Sum(*(op.Gather(cache, 0, axis=2) for cache in caches.values()))
    stream = kiln.compile(with_names({"y": first_rows} | caches), state="auto").stream()
    row = np.ones((1, 8, 1, 64), "float32")

    def read():
        for _ in range(TOKENS):
            stream.run({"x": row})

    growth = peak_growth(read)
    assert stream.length == TOKENS
    assert growth == pytest.approx(TOKENS * len(caches) * row.nbytes, rel=0.25)


@pytest.mark.parametrize("form", FORMS)
def test_a_long_prompt_stores_nothing_for_each_pair_of_tokens(form, monkeypatch):
    monkeypatch.setattr(decoders, "CAPACITY", TOKENS)
    stream = kiln.compile(decoder(form, layers=1), state="auto", threads=2).stream()
    growth = peak_growth(lambda: stream.run(feeds_for(np.arange(TOKENS) % WORDS)))
    assert growth < TOKENS * TOKENS / 2


@pytest.mark.parametrize("form", FORMS)
def test_a_plain_run_copies_each_cache_once(form):
    text = kiln.emit(decoder(form), "graph")
    stages = re.findall(r"^  \w+\[(.*?)\] = (.*)", text, re.MULTILINE)
    copies = [value for axes, value in stages if re.search(rf"(past|{decoders.CAPACITY}).*: 16$", axes)]
    assert sorted(re.findall(r"`past_key_values\.(.*?)`", " ".join(copies))) == [
        "0.key",
        "0.value",
        "1.key",
        "1.value",
    ]
    assert len(copies) == len(re.findall(r"lies in `present\.", text)) == 4
