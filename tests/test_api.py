"""The public API, and the slips that it is most open to."""

import re
from pathlib import Path

import pytest

import orchestrate as o


@pytest.mark.parametrize("name", o.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(o, name).__doc__


def test_a_files_name_is_not_taken_for_a_record(write):
    with pytest.raises(o.FlowError, match=r"orchestrate\.read"):
        o.batches(str(write("in.csv", "id\n1\n")))


def test_a_files_name_is_not_taken_for_a_template():
    with pytest.raises(o.FlowError, match=r"\{file: row\.xml\}"):
        o.batches([1], template="row.xml")


def test_a_list_is_not_taken_for_a_text_input():
    assert o.Flow("test", inputs={"name": "text"}, steps=[]).run({"name": ["a"]}).status == "invalid"


def test_sandbox_true_is_told_what_to_pass():
    (error,) = o.Flow("test", steps=[]).run(sandbox=True).errors
    assert "orchestrate.Sandbox()" in error.message


def test_the_reference_explains_every_name_that_it_shows_and_shows_no_internals():
    page = (Path(__file__).parents[1] / "docs/reference/api.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| (.*) \|  \|$", page, re.MULTILINE) == []
    assert [name for name in o.__all__ if not re.search(rf"`{name}[`(]|### {name}\n", page)] == []
    assert re.findall(r"`(rows|pack|units|journal|with_rows|relabelled|may_write|perform)[`(]", page) == []
