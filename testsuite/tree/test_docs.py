"""The manual names only files that exist."""

import re


def pages(source):
    return [source / "README.md", *sorted((source / "doc").glob("*.md"))]


def test_every_link_leads_to_a_page(source):
    links = [page.parent / name for page in pages(source)
             for name in re.findall(r"\]\(([\w/]+\.md)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


def test_every_source_file_that_is_named_exists(source):
    pattern = r"`((?:src|mpi|plugins|contrib|testsuite)/[\w/.-]+)`"
    names = {name for page in pages(source) for name in re.findall(pattern, page.read_text())}
    written = [name for name in names if "generated" not in name]
    assert written and [name for name in written if not (source / name).exists()] == []
