"""Published applications run unchanged after `install()`, and answer as they do on ONNX Runtime."""

import os

import applications
import numpy as np
import pytest
from answers import answers
from downloads import download
from numpy.testing import assert_allclose, assert_array_equal
from pages import ROOT

pytestmark = pytest.mark.slow


def on_both(*arguments):
    return answers("kiln", *arguments), answers("onnxruntime", *arguments)


def test_rapidocr(tmp_path):
    ours, theirs = on_both("rapidocr", tmp_path)
    assert [text.replace(" ", "") for text in ours["texts"]] == [
        line.replace(" ", "") for line in applications.LINES
    ]
    assert_array_equal(ours["texts"], theirs["texts"])
    assert_array_equal(ours["boxes"], theirs["boxes"])
    assert_allclose(ours["scores"], theirs["scores"], atol=1e-4)


@pytest.mark.parametrize("release", ["newest", "6.2.3"])
def test_silero_vad(release, spoken, tmp_path, monkeypatch):
    if release != "newest":
        monkeypatch.setenv("PYTHONPATH", str(ROOT / f"build/silero-vad-{release}"), prepend=os.pathsep)
    times = np.arange(0, len(spoken["steady"]), spoken["rate"] / 16000)
    speech, silence = np.interp(times, np.arange(len(spoken["steady"])), spoken["steady"]), np.zeros(16000)
    np.save(tmp_path / "speech.npy", np.concatenate([silence, speech, silence, speech], dtype="float32"))

    ours, theirs = on_both("silero_vad", tmp_path, tmp_path / "speech.npy")
    assert (ours["version"] == "6.2.3") == (release == "6.2.3")
    for rate in (16000, 8000):
        assert len(ours[f"spans at {rate}"]) >= 2
        assert_array_equal(ours[f"spans at {rate}"], theirs[f"spans at {rate}"])
        assert_allclose(ours[f"probabilities at {rate}"], theirs[f"probabilities at {rate}"], atol=1e-4)


def test_magika(tmp_path):
    ours, theirs = on_both("magika", tmp_path)
    assert list(ours["labels"]) == list(theirs["labels"]) == ["python", "cpp", "markdown", "makefile", "svg"]
    assert_allclose(ours["scores"], theirs["scores"], atol=1e-4)


def test_fastembed(tmp_path):
    files = ["onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    folder = download("Xenova/all-MiniLM-L6-v2", *files, "config.json").parent
    ours, theirs = on_both("fastembed", tmp_path, folder)
    assert ours["embeddings"].shape == (3, 384)
    assert_allclose(ours["embeddings"], theirs["embeddings"], atol=1e-5)


def test_piper(voice, spoken, tmp_path):
    ours = answers("kiln", "piper", tmp_path, voice)
    assert_allclose(ours["steady"], spoken["steady"], atol=1e-3)
    # With noise, each runtime draws its own numbers: takes differ, but are about as long and as loud.
    assert not np.array_equal(ours["first"], ours["second"])
    for take in (ours["first"], ours["second"]):
        assert len(take) == pytest.approx(len(spoken["first"]), rel=0.25)
        assert take.std() == pytest.approx(spoken["first"].std(), rel=0.5)
