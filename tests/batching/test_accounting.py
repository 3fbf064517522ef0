from decimal import Decimal

import pytest

from orchestrate.batching import Cause, batches
from orchestrate.data import source_of
from orchestrate.errors import InputError

JOURNALS = "journal,debit,credit,date\nJ1,5,0,d1\nJ2,7,0,d1\nJ1,0,5,d1\nJ2,0,6,d2\n"


def problems(cutter, source):
    with pytest.raises(InputError) as caught:
        list(cutter.cut(source_of(source)))
    cutter.tally.check()
    return caught.value.problems


def warnings(source, **options):
    cut = batches(source, **options)
    list(cut)
    return dict(cut.tally.warnings)


def test_sums_are_exact_past_the_usual_precision():
    [batch] = cut = batches(["1" + "0" * 40, "0.10", "0.20"], sum="item")
    assert str(batch.sum) == str(cut.tally.sum) == "1" + "0" * 40 + ".30"


@pytest.mark.parametrize(
    ("expect", "met", "code"),
    [
        (5, 4, "wrong_count"),
        ({"sum": "inputs.trailer"}, {"sum": "9.0"}, "wrong_sum"),
        ({"at_least": 4}, {"at_least": 3}, "too_few"),
        ({"max_batches": 1}, {"max_batches": 2}, "too_many_batches"),
        ({"max_filtered": "24%"}, {"max_filtered": "25%"}, "too_many_filtered"),
        ({"each_batch": "batch.count == 2"}, {"each_batch": "batch.count <= 2"}, "batch_check"),
        ({"same_in_batch": "item"}, {"same_in_batch": "item > 3"}, "batch_disagrees"),
    ],
)
def test_an_expectation_stops_the_run_only_when_it_is_not_met(cutter, expect, met, code):
    rules = {"size": 2, "filter": "item > 1", "sum": "item", "inputs": {"trailer": "10"}}
    assert [problem.code for problem in problems(cutter(expect=expect, **rules), [1, 2, 3, 4])] == [code]
    assert len(list(cutter(expect=met, **rules).cut(source_of([1, 2, 3, 4])))) == 2


def test_an_unbalanced_journal_is_named_with_its_totals(cutter, saved):
    expect = {"each_batch": "batch.totals.debit == batch.totals.credit", "same_in_batch": "item.date"}
    rules = cutter(
        group_by="item.journal", totals={"debit": "item.debit", "credit": "item.credit"}, expect=expect
    )
    found = dict(problems(rules, saved("j.csv", JOURNALS)))
    assert 'batch 2 for "J2", from record 2 (line 3)' in found["batch_check"]
    assert "debit 7, credit 6" in found["batch_check"]
    assert "j.csv, record 4 (line 5): `item.date` differs from that of record 2" in found["batch_disagrees"]


def test_a_repeated_key_names_both_records_however_far_apart(cutter):
    [problem] = problems(cutter(key="item", skip_invalid=True), [*range(2500), 7])
    assert 'record 2,501: the key "7" is also that of record 8' in problem.message


def test_all_invalid_records_are_counted_and_the_first_twenty_shown(cutter):
    rules = cutter(sum="item.amount")
    found = problems(rules, [{"amont": 1}] * 50)
    assert (len(found), rules.tally.invalid) == (21, 50)
    assert 'Did you mean "amont"' in found[0].message
    assert "30 more" in found[-1].message


def test_a_filter_that_cannot_be_evaluated_makes_the_record_invalid_not_filtered():
    cut = batches([{"a": True}, {}, {"a": "no"}, {"a": False}], filter="item.a", skip_invalid=True)
    assert [batch.numbers for batch in cut] == [[1]]
    assert (cut.tally.invalid, cut.tally.filtered) == (2, 1)


def test_too_large_a_share_of_invalid_records_stops_the_run(cutter):
    rules = cutter(sum="item", skip_invalid=True, expect={"max_invalid": "10%"})
    assert [problem.code for problem in problems(rules, ["1", "x"])] == ["too_many_invalid"]


@pytest.mark.parametrize("rule", ["group_by", "keep_together"])
@pytest.mark.parametrize(("whole_groups", "kept", "aside"), [(True, [2, 4], [1, 3]), (False, [1, 2, 4], [3])])
def test_an_invalid_record_takes_its_group_with_it(saved, rule, whole_groups, kept, aside):
    source = saved("j.csv", JOURNALS.replace("J1,0,5", "J1,?,5"))
    cut = batches(
        source,
        size=9,
        sum="item.debit",
        skip_invalid=True,
        whole_groups=whole_groups,
        **{rule: "item.journal"},
    )
    assert [number for batch in cut for number in batch.numbers] == kept
    assert sorted((a.number, a.line, a.record["journal"]) for a in cut.set_aside()) == [
        (n, n + 1, "J1") for n in aside
    ]


def test_a_short_row_takes_its_group_with_it(saved):
    source = saved("j.csv", JOURNALS.replace("J1,0,5,d1", "J1,0"))
    assert [batch.key for batch in batches(source, group_by="item.journal", skip_invalid=True)] == [["J2"]]


def test_the_filter_and_dropped_leading_items_are_named_with_count_examples_and_fix():
    found = warnings(range(1, 10), filter="item < 6", break_at="item == 3", drop_leading=True)
    assert (
        "4 of 9 records left out, by the filter: record 6, record 7, record 8 and 1 more. Change"
        in found["filtered"]
    )
    assert (
        "2 of 9 records left out, before the first break: record 1, record 2. Turn"
        in found["leading_dropped"]
    )


def test_a_path_one_level_too_high_is_passed_on(saved):
    found = warnings(saved("w.xml", "<Workers><Worker/><Worker/></Workers>", "/Workers"))
    assert any("/Workers/Worker" in message for message in found.values())


def test_empty_keys_and_keys_that_differ_in_case_or_blanks_are_named():
    found = warnings(["HR", "hr", "HR ", "", None, "IT"], group_by="item")
    assert '1 set: "HR" / "hr" / "HR "' in found["similar_keys"]
    assert "empty in 2 records: record 4, record 5" in found["empty_keys"]


def test_similar_keys_stop_a_run_that_writes_unless_they_are_said_to_differ(cutter):
    assert [problem.code for problem in problems(cutter(group_by="item"), ["a", "A"])] == ["similar_keys"]
    assert len(list(cutter(group_by="item", distinct_keys=True).cut(source_of(["a", "A"])))) == 2


def test_records_taken_out_later_leave_renumbered_batches_and_a_true_tally(cutter):
    fold = {"header": "{{batch.number}}/{{batch.total}}", "item": "{{item.g}}", "format": "text"}
    rules = {"group_by": "item.g", "size": 2, "sum": "item.v", "skip_invalid": True, "fold": fold}
    first, second = cutter(**rules), cutter(**rules)
    cut = list(first.cut(source_of([{"g": g, "v": "1.5"} for g in "aaabbc"])))

    again = second.without(
        iter(cut),
        first.tally,
        {3: Cause("invalid", "", "refused"), 4: Cause("filtered", "held", "sent before")},
    )

    assert [batch.body for batch in again] == [b"1/2\nb\n", b"2/2\nc\n"]
    tally = second.tally
    assert (tally.read, tally.filtered, tally.invalid, tally.batched, tally.sum) == (6, 1, 3, 2, Decimal(3))
    assert {cause.text: list(left.numbers) for cause, left in second.left_out.items()} == {"sent before": [4]}
