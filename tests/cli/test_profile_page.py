"""The page of `kiln profile --html`, in a browser."""

import itertools
import json
import re

import numpy
import onnx
import pytest
from browser import Browser
from command import Shell
from graphs import Graph, data, op, weights
from sample_models import DIGITS
from text_models import parse

import kiln

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror='window.ran=1'><!--<script>{data} &amp; `${window.ran=1}`"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture(autouse=True)
def without_complaint(browser):
    yield
    assert browser.complaints() == []
    assert len(browser.requests()) == 1
    assert browser.evaluate("/NaN|undefined|Infinity/.test(document.body.innerText)") is False


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def write_page(shell, *arguments):
    return shell.output("profile", *arguments, "--runs", "3", "--html", "page.html")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The page, and the terminal's rows from the same runs. A kernel's ends with its rules and first node."""
    shell = Shell(tmp_path_factory.mktemp("digits"))
    table = write_page(shell, DIGITS / "digits.onnx", "--dim", "batch=4", "--all").split("\n\n")[1]
    headings, *kernels, total = (row.splitlines() for row in re.split(r"\n(?! )", table))
    assert len(kernels) >= 3
    origins = [re.match(r"  ([^ ;]+).*; ([^ ,]+)", lines[-1]).groups() for lines in kernels]
    rows = [[*lines[0].split(), *origin] for lines, origin in zip(kernels, origins, strict=True)]
    return shell / "page.html", [headings[0].split(), *rows, total[0].split()]


@pytest.fixture
def rows(browser, digits):
    """Opens that page."""
    browser.open(digits[0])
    return digits[1]


def test_the_table_is_the_terminals(browser, rows):
    cells = browser.each("#kernels tr", "[...node.cells].map((cell) => cell.textContent).filter(Boolean)")
    assert [row[1:] for row in cells] == [row[1:8] for row in rows]
    assert all(own[0].startswith(row[0].removesuffix("...")) for own, row in zip(cells, rows, strict=True))


def test_a_column_sorts(browser, rows):
    browser.click("#kernels th:nth-child(8)")
    assert browser.each("th[aria-sort]") == ["FLOP/B"]
    intensities = [float(text) for text in browser.each("tbody td:nth-child(8)")]
    assert intensities == sorted((float(row[6]) for row in rows[1:-1]), reverse=True)


def test_each_kernel_shows_its_rule_nodes_trace_and_code(browser, rows):
    emitted = {
        stage: kiln.emit(DIGITS / "digits.onnx", stage, dims={"batch": 4})
        for stage in ("trace", "scheduled", "asm")
    }
    for number, (clipped_name, *_, rules, first_node) in enumerate(rows[1:-1]):
        browser.click(f"tbody tr[data-row='{number}']")
        (name,) = browser.each("#detail h2")
        assert name.startswith(clipped_name.removesuffix("..."))
        assert browser.each("#rule-names li") == rules.split("+")
        assert browser.each("#nodes li")[0] == first_node
        for tab, (stage, whole) in enumerate(emitted.items(), 1):
            browser.click(f".tabs button:nth-child({tab})")
            (text,) = browser.each("#detail pre")
            assert text in whole
            if stage == "trace":
                assert f"{name}: {rules.replace('+', ', ')}\n{text}" in whole
            else:
                assert name in text


def test_the_roofline_orders_kernels_as_their_figures_do(browser, rows):
    place = "[node.dataset.row, node.cx.baseVal.value, node.cy.baseVal.value]"
    circles = [(rows[1 + int(row)], x, y) for row, x, y in browser.each("#roofline circle", place)]
    assert len(circles) >= 3
    for (a, a_x, a_y), (b, b_x, b_y) in itertools.permutations(circles, 2):
        assert a_x < b_x or float(a[6]) >= float(b[6])
        assert a_y > b_y or float(a[4]) >= float(b[4])

    browser.click("#roofline circle:last-of-type")
    (name,) = browser.each("#detail h2")
    assert name.startswith(circles[-1][0][0].removesuffix("..."))
    assert browser.each("#tip")[0].startswith(f"{name}\n")
    assert browser.each("tr.chosen td:first-child") == [name]


@pytest.mark.usefixtures("rows")
def test_no_two_tensors_share_a_place_and_a_time(browser):
    boxes = browser.each(".tenant", "['x', 'width', 'y', 'height'].map((key) => +node.getAttribute(key))")
    assert len(boxes) >= 3
    for a, b in itertools.combinations(boxes, 2):
        assert any(min(a[i] + a[i + 1], b[i] + b[i + 1]) - max(a[i], b[i]) < 1e-6 for i in (0, 2))


@pytest.mark.parametrize(("width", "scheme"), [(1440, "dark"), (420, "light")])
def test_it_fits_the_window(browser, digits, tmp_path, width, scheme):
    browser.open(digits[0], width, scheme)
    (tmp_path / "page.png").write_bytes(browser.screenshot())
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_names_stay_text(browser, shell):
    x = op.MatMul(data(4, 8, name=f"x{MARKUP}"), weights(8, 8), name=f"{MARKUP}\u202e")
    onnx.save(Graph(x).model, shell / "<b>&amp;.onnx")
    write_page(shell, "<b>&amp;.onnx", "--trace", "t.json")
    browser.open(shell / "page.html")
    browser.click(".tabs button:nth-child(2)")
    assert browser.each("h1") == ["<b>&amp;.onnx"]
    assert browser.each("#nodes li") == [MARKUP + r"\xe2\x80\xae"]
    assert f"x{MARKUP}: float32[4, 8]" in browser.each("#facts li")
    assert browser.each("img, h1 b") == []
    assert browser.evaluate("window.ran") is None
    events = json.loads((shell / "t.json").read_text("ascii"))["traceEvents"]
    assert [f"{MARKUP}\u202e"] in [event["args"].get("nodes") for event in events]


def test_a_compiled_file_with_a_branch_not_taken(browser, shell):
    text = """g (bool c, float[64] x) => (float y) { y = If<
        then_branch = a () => (float t) { t = Softmax(x) }, else_branch = b () => (float e) { e = Neg(x) }>(c)
    }"""
    kiln.compile(parse(text)).save(shell / "m.kiln")
    numpy.savez(shell / "in.npz", c=False)
    write_page(shell, "m.kiln", "--input", "in.npz")
    browser.open(shell / "page.html")
    assert len(browser.each("#kernels tbody tr")) < len(kiln.load(shell / "m.kiln").launches)
    assert browser.each("#writes li")
    (detail,) = browser.each("#detail")
    assert "Profile the ONNX file" in detail


def test_a_model_with_no_work(browser, shell):
    onnx.save(Graph(op.Neg(data(0))).model, shell / "m.onnx")
    write_page(shell, "m.onnx")
    browser.open(shell / "page.html")
    assert "keeps nothing in the arena" in browser.each("#arena-note")[0]


def test_a_gpu_kernel_shows_its_source(browser, shell):
    onnx.save(Graph(op.Softmax(data(4, 8))).model, shell / "m.onnx")
    write_page(shell, "m.onnx", "--target", "opencl")
    browser.open(shell / "page.html")
    browser.click(".tabs button:nth-child(3)")
    assert browser.each("#detail h2")[0] + "(" in browser.each("#detail pre")[0]
