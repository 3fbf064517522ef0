import re

from docs.references import pages

PAGES = pages()


def test_the_reference_pages_are_current():
    stale = [path.name for path, text in PAGES.items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "Run `python tests/docs/references.py`."


def test_each_link_inside_a_page_leads_to_one_heading():
    for path, text in PAGES.items():
        headings = [title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.MULTILINE)]
        assert [
            target for target in re.findall(r"\]\(#(.*?)\)", text) if headings.count(target) != 1
        ] == [], path
