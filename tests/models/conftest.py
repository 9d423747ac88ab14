"""Speech, for the models that listen."""

import pytest
from answers import answers
from downloads import download


@pytest.fixture(scope="session")
def voice():
    model = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return download("rhasspy/piper-voices", f"{model}.json", model)


@pytest.fixture(scope="session")
def spoken(voice, tmp_path_factory):
    return answers("onnxruntime", "piper", tmp_path_factory.mktemp("piper"), voice)
