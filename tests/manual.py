"""The code in the README and the manual, so that tests can run it."""

import re
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]

# Runs after the README's snippets, and sees their names.
CHECK_THE_SNIPPETS = """
assert outputs["probabilities"].shape == (4, 10)
rng = numpy.random.default_rng(0)
x, y = (rng.integers(-3, 4, shape).astype("float32") for shape in [(3, 512), (512, 256)])
numpy.testing.assert_array_equal(matmul.run({"a": x, "b": y})["c"], x @ y)
"""


def fenced_blocks(page):
    """(language, text) for each block of code. `page` is a path from the project's root."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def commands_in(page):
    """Each line of the page's shell blocks, with continued lines joined and without comments."""
    script = "".join(text for language, text in fenced_blocks(page) if language == "sh")
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in script.replace("\\\n", " ").splitlines())
    return [line for line in lines if line]


def output_of(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, f"{command} failed:\n{process.stdout}{process.stderr}"
    return process.stdout


def follow_the_readme(folder, environment):
    """Runs its `kiln` commands and then its Python, with the programs on the environment's PATH."""
    (folder / "examples").symlink_to(ROOT / "examples")
    for command in commands_in("README.md"):
        if command.startswith("kiln "):
            output_of("/bin/bash", "-o", "pipefail", "-c", command, cwd=folder, env=environment)
    assert np.load(folder / "out.npz")["probabilities"].argmax(axis=1).tolist() == list(range(10))

    snippets = "".join(text for language, text in fenced_blocks("README.md") if language == "python")
    output_of("python", "-c", snippets + CHECK_THE_SNIPPETS, cwd=folder, env=environment)
