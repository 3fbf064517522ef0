"""A format that is added from outside works wherever a built-in one does."""

import pytest

from orchestrate.data import (
    FORMATS,
    Document,
    DocumentSource,
    Format,
    add_format,
    format_of,
    read,
    write_records,
)
from orchestrate.errors import FlowError


class PairSource(DocumentSource):
    def numbered_records(self):
        for line, text in enumerate(self.document.text.splitlines(), 1):
            if not text.startswith("#"):
                yield line, dict(pair.split("=") for pair in text.split())


class Pairs(Format):
    name, extensions, media_types = "pairs", (".pairs.txt",), ("application/x-pairs+json",)

    def read(self, document, items):
        return PairSource(document)

    def write_rejects(self, layout, rejects):
        lines = (f"# {why}\n{' '.join(map('='.join, record.items()))}\n" for record, _, why in rejects)
        return Document("".join(lines), "pairs")


@pytest.fixture(autouse=True)
def pairs():
    add_format(Pairs())
    yield
    del FORMATS["pairs"]


def test_its_ending_and_media_type_win_over_the_more_general_ones():
    labels = ("a.pairs.txt", "A.PAIRS.TXT.gz", "application/x-pairs+json; v=1", "a.txt", "application/x+json")
    assert list(map(format_of, labels)) == ["pairs", "pairs", "pairs", "text", "json"]


def test_its_rejects_are_written_in_it_and_read_back(saved, tmp_path):
    source = read(saved("a.pairs.txt", "id=1 pay=5\nid=2 pay=6\n"))
    rejects = write_records(tmp_path / "rejected", source.layout, [(list(source)[1], 2, "too much")])
    assert rejects.name == "rejected.pairs.txt"
    assert list(read(rejects)) == [{"id": "2", "pay": "6"}]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"items": "$.a"}, "takes no path"),
        ({"trailer": 1}, "trailer"),
        ({"total_rows": "drop"}, "total_rows"),
    ],
)
def test_what_it_does_not_use_is_refused(saved, given, cause):
    with pytest.raises(FlowError, match=cause):
        read(saved("a.pairs.txt", "id=1\n"), **given)


def test_it_cannot_replace_another_format():
    class Impostor(Pairs):
        name = "csv"

    with pytest.raises(FlowError, match='already a format "csv"'):
        add_format(Impostor())
