"""The code in the README and the manual, so that tests can run it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def fenced_blocks(page):
    """(language, text) for each block of code. `page` is a path from the project's root."""
    return re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
