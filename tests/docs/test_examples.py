import re
from itertools import islice

import pytest
from docs.examples import FENCE, ROOT, examples_in, shows, untrue_in

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)


def text_of(path):
    return path.read_text(encoding="utf-8")


def prose_of(path):
    return re.sub(r"^```.*?^```$|`[^`\n]*`", "", text_of(path), flags=re.M | re.S)


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", text_of(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_example_prints_what_the_page_shows(path, tmp_path):
    page = text_of(path)
    told = [
        f"{path.name}:{example.line}: {example.source}\nshown:\n{page[example.output]}printed:\n{printed}"
        for example, printed in untrue_in(page, tmp_path)
    ]
    assert not told, "\n".join(told)
    assert not re.search("No such (command|option)|command not found", page)


def test_the_readmes_first_command_and_its_flow_print_what_it_shows(tmp_path):
    flow, command, output = islice(FENCE.finditer(text_of(PAGES[0])), 3)
    commands = [command["body"].rpartition("&& .venv/bin/")[2], "orchestrate run flow.yaml --sandbox\n"]
    session = "".join(f"$ {each}{output['body']}" for each in commands)
    assert not untrue_in(f"`flow.yaml`:\n\n{flow[0]}\n\n```console\n{session}```\n", tmp_path)


@each_page
def test_every_block_is_run_or_says_why_not(path):
    lines = [example.line for example in examples_in(text_of(path)) if example.kind == "unmarked"]
    assert not lines, f"{path.name}: fence and run these blocks, or put <!-- not run: WHY --> above: {lines}"


@each_page
def test_every_link_leads_somewhere(path):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(path))
    targets = [(path.parent / file if file else path, anchor) for file, anchor in links]
    broken = [
        (to, anchor) for to, anchor in targets if not to.exists() or (anchor and anchor not in anchors_of(to))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of(PAGES[0])] == []


def test_a_page_that_shows_the_wrong_output_is_caught(tmp_path):
    page = (
        "`a.txt`:\n\n```text\none\n```\n\n```console\n$ cat a.txt\none\n$ cat a.txt\ntwo\n$ echo more\n```\n"
    )
    assert [(example.line, printed) for example, printed in untrue_in(page, tmp_path)] == [
        (10, "one\n"),
        (12, "more\n"),
    ]


def test_python_that_fails_is_caught(tmp_path):
    with pytest.raises(AssertionError):
        untrue_in("```python\nraise SystemExit(1)\n```\n", tmp_path)


@pytest.mark.parametrize(
    "page", ["Text\n\n```yaml\na: 1\n```\n", "Text\n\n    ls\n", "```console\nls\n```\n"]
)
def test_a_block_that_would_not_run_is_caught(page):
    assert [example.kind for example in examples_in(page)] == ["unmarked"]


def test_only_what_differs_from_run_to_run_is_overlooked():
    assert shows("Run 20270102-091500-3f9a1c: 3 read\n", "Run 20280304-101010-abcdef: 3 read\n")
    assert not shows("Run 20270102-091500-3f9a1c: 3 read\n", "Run 20280304-101010-abcdef: 4 read\n")
