"""The README's commands and snippets, run as a new user would run them."""

import re
import shlex
import subprocess

import numpy as np
import pytest
from manual import ROOT, fenced_blocks


@pytest.fixture
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def blocks_in(language):
    return [text for own, text in fenced_blocks("README.md") if own == language]


@pytest.mark.usefixtures("beside_the_examples")
def test_the_commands_read_the_sample_digits():
    for command in re.findall(r"^kiln (.*)$", "".join(blocks_in("sh")), re.MULTILINE):
        subprocess.run([ROOT / ".venv/bin/kiln", *shlex.split(command)], check=True, capture_output=True)
    assert np.load("out.npz")["probabilities"].argmax(axis=1).tolist() == list(range(10))


@pytest.mark.usefixtures("beside_the_examples")
def test_the_snippets_run():
    names = {}
    exec("".join(blocks_in("python")), names)
    assert names["outputs"]["probabilities"].shape == (4, 10)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype("float32") for shape in ((3, 512), (512, 256)))
    np.testing.assert_array_equal(names["matmul"].run({"a": a, "b": b})["c"], a @ b)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\(([^)#:]+)[)#]", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
