"""The manual names only files and sections that exist, and its index lists every page."""

import re


def pages(source):
    return [source / "README.md", *sorted((source / "doc").rglob("*.md"))]


def links_of(page):
    """Each link of a page, as (file, anchor). The anchor may be empty."""
    return [((page.parent / name).resolve() if name else page, anchor)
            for name, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text())]


def anchors_of(page):
    """The anchors that a Markdown renderer makes from the page's headings."""
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", text, re.M)}


def test_every_link_leads_to_a_page(source):
    links = [target for page in pages(source) for target, _ in links_of(page)]
    assert links and [link for link in links if not link.exists()] == []


def test_every_link_to_a_section_finds_its_heading(source):
    assert [f"{page.name}: {target.name}#{anchor}" for page in pages(source)
            for target, anchor in links_of(page) if anchor and anchor not in anchors_of(target)] == []


def test_the_index_lists_every_page(source):
    index = source / "doc/README.md"
    listed = {target for target, _ in links_of(index)} | {index.resolve()}
    assert {page.resolve() for page in (source / "doc").rglob("*.md")} == listed


def test_every_source_file_that_is_named_exists(source):
    pattern = r"`((?:src|mpi|plugins|contrib|testsuite)/[\w/.-]+)`"
    names = {name for page in pages(source) for name in re.findall(pattern, page.read_text())}
    written = [name for name in names if "generated" not in name]
    assert written and [name for name in written if not (source / name).exists()] == []
