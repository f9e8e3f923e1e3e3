import re

import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [each.attrs.get("href") or each.attrs.get("src") for each in inline]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them."""
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def words(*pages):
    return sum(len(page.read_text().split()) for page in pages)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert [link for link in set(links(page)) if not leads_somewhere(page, link)] == []


def test_the_contents_name_every_page():
    named = {DOCS / link.partition("#")[0] for link in links(DOCS / "README.md")}
    assert set(DOCS.rglob("*.md")) - named == {DOCS / "README.md"}


def test_the_readme_and_the_manual_stay_short():
    assert words(ROOT / "README.md") <= 900
    assert words(*DOCS.glob("*.md")) <= 15_000
