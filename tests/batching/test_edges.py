"""Cuts, folds and keys where a plausible rule gives a wrong body or a misleading message."""

import pytest

from orchestrate import batches
from orchestrate.errors import FlowError, InputError

HALF_A_PAIR = [{"v": "\ud800"}, {"v": "b"}]
ORDERS = [
    {"type": kind, "n": n}
    for kind, n in zip("HDDHDDHD", ["1", "2", "3", "x", "5", "6", "7", "8"], strict=True)
]


@pytest.mark.parametrize(
    ("locale", "order"), [("en_US.UTF-8", "aB"), ("sv_SE.utf8", "aB"), ("C.UTF-8", "Ba")]
)
def test_a_locale_may_be_spelled_as_the_shell_has_it(locale, order):
    [batch] = batches(["B", "a"], sort_by="item", locale=locale)
    assert batch.items == list(order)


@pytest.mark.parametrize(
    "options",
    [
        {"template": "<a>{{item.v}}</a>"},
        {},
        {"format": "csv"},
        {"format": "xml"},
        {"template": "<a/>", "key": "item.v"},
        {"template": "<a/>", "sort_by": "item.v"},
        {"template": "<a/>", "group_by": "item.v"},
    ],
)
def test_half_of_a_surrogate_pair_makes_its_record_invalid(options):
    cut = batches(HALF_A_PAIR, skip_invalid=True, **options)
    assert [batch.numbers for batch in cut] == [[2]]
    [aside] = cut.set_aside()
    assert (aside.record, "surrogate" in aside.reason) == (HALF_A_PAIR[0], True)


def test_a_header_may_not_declare_another_encoding_than_its_body_has():
    header = '<?xml version="1.0" encoding="{}"?><b>'
    with pytest.raises(FlowError, match="declares ISO-8859-1"):
        list(batches(["é"], header=header.format("ISO-8859-1"), footer="</b>"))
    [batch] = batches(["é"], header=header.format("utf-8"), footer="</b>")
    assert "é".encode() in batch.body


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, [[1, 2, 3], [7, 8]]),
        ({"size": 2}, [[1, 2], [3], [7, 8]]),
        ({"whole_groups": False}, [[1, 2, 3], [5, 6], [7, 8]]),
    ],
)
def test_a_stretch_between_breaks_is_set_aside_whole(options, sent):
    cut = batches(ORDERS, break_at='item.type == "H"', sum="item.n", skip_invalid=True, **options)
    assert [batch.numbers for batch in cut] == sent
    assert cut.tally.invalid == 8 - sum(map(len, sent))


@pytest.mark.parametrize("size", [None, 100])
def test_a_late_invalid_record_takes_back_the_start_of_its_stretch(size):
    records = [*range(1, 2500), "x", 0, 1]
    cut = batches(records, break_at='"" + item == "0"', sum="item", skip_invalid=True, size=size)
    assert [batch.items for batch in cut] == [[0, 1]]


def test_a_wrong_footer_is_blamed_and_no_record():
    cut = batches([{"a": 1}, {"a": 2}], footer="}", skip_invalid=True)
    with pytest.raises(InputError, match="check the header, the separator and the footer"):
        list(cut)
    assert not list(cut.set_aside())


def headers(hole, group_by="item.k"):
    cut = batches([{"k": "ab", "n": 7}], group_by=group_by, header=hole, format="text")
    return [batch.header.decode().strip() for batch in cut]


@pytest.mark.parametrize(
    ("hole", "group_by", "text"),
    [
        ("{{batch.key}} {{batch.key[0]}}", "item.k", "ab ab"),
        ('{{batch.key == "ab"}} {{batch.key.upperCase()}}', "item.k", "true AB"),
        ("{{batch.key + 1}} {{batch.key[0]}}", "item.n", "8 7"),
        ("{{batch.key}} {{batch.key[1]}}", ["item.k", "item.n"], '["ab",7] 7'),
    ],
)
def test_the_key_of_one_rule_is_its_value(hole, group_by, text):
    assert headers(hole, group_by) == [text]


@pytest.mark.parametrize("hole", ["{{batch.key[1]}}", '{{batch.key == ["ab"]}}', "{{batch.key[0][0]}}"])
def test_the_key_of_one_rule_is_never_misread_as_a_list(hole):
    with pytest.raises(InputError):
        headers(hole)


@pytest.mark.parametrize(
    ("count", "max_bytes", "counts"),
    [(1, 21, [1]), (18, 29, [2] * 9), (20, 29, [1] * 20), (20, 30, [2] * 10)],
)
def test_the_total_in_a_header_takes_only_the_room_of_its_digits(count, max_bytes, counts):
    fold = {"header": '<b t="{{batch.total}}">', "template": "<r>{{item}}</r>", "footer": "</b>"}
    cut = list(batches([1] * count, max_bytes=max_bytes, **fold))
    assert [batch.count for batch in cut] == counts
    assert all(len(batch.body) <= max_bytes and f'"{len(counts)}"'.encode() in batch.body for batch in cut)


@pytest.mark.parametrize(
    ("other", "words"), [(" usd", "differs only in case or blanks"), ("EUR", "differs from")]
)
def test_values_that_must_agree_say_when_they_nearly_do(other, words):
    with pytest.raises(InputError, match=words):
        list(batches(["USD", other], expect={"same_in_batch": "item"}))


def test_a_join_names_keys_that_differ_only_in_case_or_blanks():
    join = {"key": "item.id", "sides": {"site": {"items": "inputs.sites", "missing": "skip"}}}
    cut = batches([{"id": " e5"}], inputs={"sites": [{"id": "E5"}, {"id": "E6"}]}, join=join)
    assert list(cut) == []
    assert any('their case or blanks: " e5" / "E5".' in warning.message for warning in cut.tally.warnings)
