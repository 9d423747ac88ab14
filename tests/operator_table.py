"""Writes the importer's operators into docs/operators.md. `make docs` runs this."""

import re

from pages import ROOT

import kiln

PAGE = ROOT / "docs" / "operators.md"


def updated_page():
    rows = "".join(f"| {family} | {', '.join(names)} |\n" for family, names in kiln._core.onnx_operators())
    page, count = re.subn(
        r"(?m)(^\| Family \| Operators \|\n.*\n)(\|.*\n)*", rf"\1{rows}", PAGE.read_text("utf-8")
    )
    assert count == 1
    return page


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
