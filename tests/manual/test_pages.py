"""Every command and snippet of the README and the manual runs, and prints what its page shows."""

import emulator
import numpy as np
import pytest
from pages import ROOT, assert_shows, fenced_blocks, follow

QUICK = ["architecture", "formats", "getting-started", "kernels", "limits", "onnxruntime", "reference"]
WITH_DOWNLOADS = {"quantized": "matmul in int8", "language-models": "Paris"}
# By tests/pytorch/test_export.py, and by tests/shipping/test_release.py, which `make wheels` runs.
FOLLOWED_ELSEWHERE = ["pytorch", "deploy"]


def test_the_readme(tmp_path):
    follow("README.md", tmp_path)
    assert np.load(tmp_path / "out.npz")["probabilities"].argmax(axis=1).tolist() == list(range(10))


@pytest.mark.parametrize("name", QUICK)
def test_a_page(name, tmp_path):
    follow(f"docs/{name}.md", tmp_path)


@pytest.mark.emulated
def test_the_page_on_gpus(tmp_path):
    (tmp_path / "kiln-measure").symlink_to(ROOT / "build/kiln-measure")
    assert "measured on" in follow("docs/gpus.md", tmp_path, prefix=[emulator.RUN])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "result"), WITH_DOWNLOADS.items())
def test_a_page_that_downloads_a_model(name, result, tmp_path):
    assert result in follow(f"docs/{name}.md", tmp_path)


def test_no_page_with_code_is_left_out():
    with_code = {page.stem for page in ROOT.glob("docs/*.md") if fenced_blocks(page)}
    assert with_code == {*QUICK, *WITH_DOWNLOADS, *FOLLOWED_ELSEWHERE, "gpus"}
    assert fenced_blocks("CONTRIBUTING.md") == []


@pytest.mark.parametrize(
    "block", ["sh\nmake nonsense", "sh\nkiln run", "python\n1 / 0", "rust\nfn main() {}"]
)
def test_a_wrong_page_fails(block, tmp_path):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError, match="failed"):
        follow(tmp_path / "page.md", tmp_path)


def test_an_excerpt_must_be_in_order():
    assert_shows("a\nb\nc\n", "a\n...\nc\n")
    with pytest.raises(AssertionError, match="the page shows"):
        assert_shows("a\nb\nc\n", "c\n...\na\n")
