import itertools
import json
from decimal import Decimal
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrate.batching import Batch, Selecting, batches, spill
from orchestrate.data import Source, ValuesChunk, source_of
from orchestrate.errors import FlowError, InputError


def items(source, **options):
    return [batch.items for batch in batches(source, **options)]


class Chunked(Source):
    def __init__(self, values, step):
        super().__init__()
        self.values, self.step, self.pulled = values, step, 0

    def chunks(self, needs):
        for start in range(0, len(self.values), self.step):
            self.pulled += 1
            yield ValuesChunk(self.values[start : start + self.step], start + 1)


def test_eleven_records_by_three_give_three_three_three_two():
    cut = list(batches(range(11), size=3))
    assert [(b.number, b.count, b.is_last) for b in cut] == [
        (1, 3, False),
        (2, 3, False),
        (3, 3, False),
        (4, 2, True),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"break_at": "item == 5"}, [[1, 2, 3, 4], [5, 6, 7]]),
        ({"break_at": "item == 5", "drop_leading": True}, [[5, 6, 7]]),
        ({"break_after": "item == 5"}, [[1, 2, 3, 4, 5], [6, 7]]),
        ({"break_after": "item == 5", "drop_leading": True}, [[6, 7]]),
        ({"break_at": "item == 1"}, [[1, 2, 3, 4, 5, 6, 7]]),
        ({"break_after": "item == 7"}, [[1, 2, 3, 4, 5, 6, 7]]),
        ({"break_at": "item == 5", "size": 3}, [[1, 2, 3], [4], [5, 6, 7]]),
        ({}, [[1, 2, 3, 4, 5, 6, 7]]),
    ],
)
def test_breaks_cut_at_or_after_a_match(options, expected):
    assert items(range(1, 8), **options) == expected


def test_a_break_outlasts_the_invalid_record_that_marks_it():
    records = [{"h": False, "v": 1}, {"h": True}, {"h": False, "v": 3}]
    rules = {"break_at": "item.h", "skip_invalid": True, "whole_groups": False}
    cut = batches(records, template="{{item.v}}", format="text", **rules)
    assert [batch.body for batch in cut] == [b"1\n", b"3\n"]


@pytest.mark.parametrize("rule", [{"size": 4}, {"max_bytes": 9}, {"break_after": "item == 4 || item == 8"}])
@pytest.mark.parametrize(("count", "sizes"), [(9, [4, 4, 1]), (1, [1]), (0, [])])
def test_the_last_partial_batch_is_kept(rule, count, sizes):
    cut = [json.loads(batch.body) for batch in batches(range(1, count + 1), **rule)]
    assert list(map(len, cut)) == sizes
    assert list(itertools.chain(*cut)) == list(range(1, count + 1))


def capped(max_bytes, text="€" * 10, header="<b>"):
    cut = batches([text] * 5, max_bytes=max_bytes, header=header, template="<r>{{item}}</r>", footer="</b>")
    return [len(batch.body) for batch in cut]


def test_the_byte_cap_counts_bytes_after_escaping_with_the_header_and_footer():
    assert capped(81) == [81, 81, 44]
    assert capped(80) == [44] * 5
    assert capped(31, "&") == [31, 31, 19]
    with pytest.raises(InputError, match="record 1: this record needs 44 bytes"):
        capped(43)


def test_the_byte_cap_is_exact_under_a_header_that_reads_the_batch():
    assert capped(87, header='<b n="{{batch.count}}">') == [87, 87, 50]
    assert capped(86, header='<b n="{{batch.count}}">') == [50] * 5


def journals(*keys, **options):
    cut = batches([{"j": key} for key in keys], keep_together="item.j", **options)
    return ["".join(item["j"] for item in batch.items) for batch in cut]


def test_whole_groups_are_packed_in_first_seen_order():
    assert journals(*"aaabbccd", size=4) == ["aaa", "bbcc", "d"]
    assert journals(*"bab", size=2) == ["bb", "a"]
    assert journals(*"aabc", max_bytes=21) == ["aa", "bc"]


def test_a_group_over_the_cap_is_named_and_never_split():
    with pytest.raises(InputError, match=r'record 2: the group "b".* has 5 records, but size is 4'):
        journals(*"abbbbb", size=4)


def test_a_kept_together_key_may_not_span_groups():
    records = [{"j": "J1", "c": "A"}, {"j": "J1", "c": "B"}]
    with pytest.raises(InputError, match='"J1" must be kept together'):
        items(records, group_by="item.c", keep_together="item.j", size=5)


def test_each_group_rule_has_its_name_and_direction_and_size_splits_groups():
    records = [{"d": d, "n": n} for d, n in [("b", 9), ("a", 9), ("a", 10), ("a", 9), ("a", 9)]]
    rules = [{"value": "item.d", "name": "dept"}, {"value": "item.n", "name": "level", "descending": True}]
    cut = batches(records, group_by=rules, size=2)
    assert [(b.field("dept"), b.field("level"), b.numbers) for b in cut] == [
        ("a", 10, [3]),
        ("a", 9, [2, 4]),
        ("a", 9, [5]),
        ("b", 9, [1]),
    ]


def test_codes_that_look_like_numbers_stay_text(saved):
    source = saved("codes.csv", 'code\n007\n"007"\n7\n1E5\nNA\n')
    cut = batches(source, group_by="item.code", format="json")
    assert [(batch.key, batch.count) for batch in cut] == [
        (["007"], 2),
        (["1E5"], 1),
        (["7"], 1),
        (["NA"], 1),
    ]
    as_json = next(batches(source, format="json")).body
    assert [record["code"] for record in json.loads(as_json)] == ["007", "007", "7", "1E5", "NA"]
    assert next(batches(source, format="xml")).body.count(b"<code>007</code>") == 2


@pytest.mark.parametrize(
    ("locale", "order"),
    [
        ("en_US", "Äpfel apple öl Oslo zebra Zoo"),
        ("sv_SE", "apple Oslo zebra Åsa Äpfel öl"),
        ("de_DE", "Mueller Mufti Muller Müller"),
        ("de-u-co-phonebk", "Mueller Müller Mufti Muller"),
        ("es_ES", "nube nzo ñu oso"),
        ("tr_TR", "hız ırmak iz jale"),
        ("zh_CN", "陈 李 王 张"),
        ("C", "Adam EVE Eric Zeta eve émile"),
        (None, "Adam émile Eric eve EVE Zeta"),
    ],
)
def test_text_sorts_and_groups_by_the_locale(locale, order):
    words = order.split()
    assert items(words[::-1], sort_by="item", locale=locale) == [words]
    assert items(words[::-1], group_by="item", locale=locale) == [[word] for word in words]


def test_sorting_is_stable_by_value_and_inside_each_batch():
    assert items([10, 9, Decimal("9.5"), 3, 2], size=3, sort_by="item") == [[9, Decimal("9.5"), 10], [2, 3]]
    assert items(["9", "10"], sort_by="item") == [["10", "9"]]
    rule = {"value": "item", "ignore_case": True, "descending": True}
    assert items(["a", "EVE", "eve", "Eve"], sort_by=rule) == [["EVE", "eve", "Eve", "a"]]


def test_keys_are_one_across_unicode_forms_and_across_case_only_if_asked():
    assert len(items(["\u00e9", "e\u0301"], group_by="item")) == 1
    names = ["Zeta", "émile", "Adam", "eve", "Eric", "EVE"]
    assert len(items(names, group_by="item")) == 6
    assert len(items(names, group_by={"value": "item", "ignore_case": True})) == 5


def test_a_plain_loop_sorts_all_its_items(cutter):
    passes = cutter(Selecting, sort_by="item", filter="item != 2").cut(source_of([3, 2, 1, 4]))
    assert [(batch.number, batch.first) for batch in passes] == [(1, 1), (2, 3), (3, 4)]


def test_a_streaming_plain_loop_never_reads_ahead(cutter):
    source = Chunked([1, 2, 3], 1)
    assert [source.pulled for _ in cutter(Selecting, lazy=True).cut(source)] == [1, 2, 3]


def test_batches_come_before_the_source_ends():
    assert next(batches(itertools.count(), size=2)).items == [0, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "at least 1"),
        ({"sise": 1}, 'Did you mean "size"'),
        ({"locale": "xx_QQ"}, "not a known locale"),
        ({"break_at": "true", "group_by": "item"}, "Keep one"),
        ({"drop_leading": True}, "give break_at"),
        ({"keep_together": "item"}, "give size or max_bytes"),
        ({"expect": {"sum": 1}}, "give sum"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_is_read(options, message):
    with pytest.raises(FlowError, match=message):
        batches([], **options)


STRATEGIES = [
    {},
    {"break_at": "item.mark"},
    {"break_after": "item.mark"},
    {"break_at": "item.mark", "drop_leading": True},
    {"break_after": "item.mark", "drop_leading": True},
    {"group_by": "item.group"},
    {"group_by": ["item.group", "item.mark"], "whole_groups": False},
    {"keep_together": "item.group"},
]
RECORDS = st.fixed_dictionaries(
    {
        "group": st.sampled_from("abcdefgh"),
        "mark": st.booleans(),
        "keep": st.sampled_from([True, True, False]),
        "amount": st.sampled_from(["1", "2.50", "-7", "0.01", "99", "bad"]),
        "text": st.text("a&€", max_size=4),
    }
)


@pytest.mark.parametrize("strategy", STRATEGIES, ids=str)
@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    records=st.lists(RECORDS, max_size=30),
    step=st.integers(1, 12),
    size=st.none() | st.integers(1, 8),
    max_bytes=st.none() | st.integers(80, 200),
    header=st.sampled_from(["<b>", '<b n="{{batch.number}}/{{batch.total}}" s="{{batch.sum}}">']),
    memory=st.sampled_from([0, 2000, spill.MEMORY_BYTES]),
)
def test_every_record_is_accounted_for_once(strategy, records, step, size, max_bytes, header, memory):
    if "keep_together" in strategy:
        most = max(
            [sum(other["group"] == record["group"] for other in records) for record in records], default=1
        )
        size, max_bytes = max(size or 1, most), max_bytes and max_bytes + 27 * most
    fold = {"header": header, "template": "<r>{{item.text}}</r>", "footer": "</b>"}
    rules = {"filter": "item.keep", "sum": "item.amount", "sort_by": "item.text", "skip_invalid": True}
    cut = batches(Chunked(records, step), size=size, max_bytes=max_bytes, **strategy, **fold, **rules)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "MEMORY_BYTES", memory)
        found = [Batch.unpack(batch.pack()) for batch in cut]

    batched = [number for batch in found for number in batch.numbers]
    invalid = [aside.number for aside in cut.set_aside()]
    tally = cut.tally
    assert len({*batched, *invalid}) == len(batched) + len(invalid) == tally.batched + tally.invalid
    assert tally.read == len(records) == tally.filtered + tally.dropped + tally.invalid + tally.batched
    assert tally.filtered == sum(not record["keep"] for record in records)
    assert tally.dropped == 0 or "drop_leading" in strategy
    assert tally.sum == sum(Decimal(records[number - 1]["amount"]) for number in batched)
    assert [batch.number for batch in found] == list(range(1, tally.batches + 1))
    for batch in found:
        assert 0 < batch.count <= (size or len(records))
        assert batch.size == len(batch.body) <= (max_bytes or batch.size)
        assert batch.items == [records[number - 1] for number in batch.numbers]
        assert batch.is_last == (batch is found[-1])
    groups = [{item["group"] for item in batch.items} for batch in found]
    if "group_by" in strategy:
        assert all(len(keys) == 1 for keys in groups)
    elif "keep_together" in strategy:
        assert sum(map(len, groups)) == len(set().union(*groups))
    else:
        assert [number for batch in found for number in sorted(batch.numbers)] == sorted(batched)


@pytest.mark.parametrize("header", ["<b>", '<b n="{{batch.number}}/{{batch.total}}" s="{{batch.sum}}">'])
@pytest.mark.parametrize(
    "rules",
    [{"group_by": "item.g"}, {"break_at": "item.n % 3 == 0"}, {"group_by": "item.g", "size": 4}],
    ids=str,
)
def test_many_small_groups_under_a_byte_cap_are_cut_as_each_would_be_alone(monkeypatch, rules, header):
    rng = Random(5)
    records = [
        {"n": n, "g": rng.randrange(150), "text": "x" * rng.choice([1] * 30 + [60])} for n in range(400)
    ]
    fold = {"header": header, "template": "<r>{{item.text}}</r>", "footer": "</b>"}

    def bodies():
        found = batches(records, max_bytes=110, sum="item.n", **rules, **fold)
        return [(batch.number, batch.key, batch.numbers, batch.is_last, batch.body) for batch in found]

    together = bodies()
    monkeypatch.setattr("orchestrate.batching.cut._FEW_STRETCHES", len(records) + 2)
    assert together == bodies()
    assert max(len(body) for *_, body in together) <= 110


def test_groups_of_long_records_are_whole_when_only_some_wait_on_disk(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 30_000)
    records = [{"n": n, "group": n * 7 % 11, "text": "x" * 2000} for n in range(300)]
    cut = batches(Chunked(records, 5), group_by="item.group", template="<r>{{item.n}}{{item.text}}</r>")
    expected = [[each["n"] + 1 for each in records if each["group"] == group] for group in range(11)]
    assert [list(batch.numbers) for batch in cut] == expected
