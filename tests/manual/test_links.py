"""Every link in the manual leads to a file, and to a heading in it, and the manual stays short."""

import re

import pytest
from pages import ROOT

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links_in(page):
    return re.findall(r"\]\((?!https:)([^)]+)\)", re.sub(r"`[^`]*`", "", prose_of(page)))


def anchors_in(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_in(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [link for link in links_in(page) if not leads_somewhere(link, page)] == []


@pytest.mark.parametrize("link", ["docs/absent.md", "docs/limits.md#absent", "#absent"])
def test_a_broken_link_is_found(link):
    assert not leads_somewhere(link, ROOT / "README.md")


def test_the_readme_links_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links_in(ROOT / "README.md"))


def test_the_manual_is_short():
    assert len(MANUAL) <= 14
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) <= 24_000


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=lambda page: page.name
)
def test_the_make_targets_exist(page):
    targets = " ".join(re.findall(r"^([a-z][\w -]*):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE))
    assert set(re.findall(r"`make ([\w-]+)", prose_of(page))) <= set(targets.split())
