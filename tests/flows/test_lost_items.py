"""The six ways in which items go missing. Each is named unasked, with its count, examples and fix."""

import json

import pytest

DEPARTMENTS = ["HR", "HR", "hr", "", "IT"]
WORKERS = "".join(f"<Worker><Id>{n}</Id><Dept>{d}</Dept></Worker>\n" for n, d in enumerate(DEPARTMENTS, 1))


@pytest.fixture
def warned(cli, write):
    """Plans a batch loop over five workers, and gives the warnings by code."""

    def warned(options, items='"/Workers/Worker"', source="workers.xml", command="plan"):
        write("workers.xml", f"<Workers>\n{WORKERS}</Workers>")
        write("workers.json", json.dumps([{"id": number} for number in range(1, 6)]))
        loop = f"{{batch_loop: Load, items: 'inputs.source.iterator({items})', {options}}}"
        write("flow.yaml", f"inputs: {{source: {{type: file, default: {source}}}}}\nsteps: [{loop}]")
        result = cli(command, "flow.yaml", "--json").json
        assert result["errors"] == []
        return {warning["code"]: warning["message"] for warning in result["warnings"]}

    return warned


def logging(expression):
    return f"steps: [{{log: Say, message: '{{{{{expression}}}}}'}}]"


def test_dropped_leading_items_are_named(warned):
    assert warned("break_at: item.Id == 3, drop_leading: true") == {
        "leading_dropped": "workers.xml: 2 of 5 records left out, before the first break: "
        "record 1 (line 2), record 2 (line 3). Turn drop_leading off to batch them too."
    }


def test_filtered_items_are_named(warned):
    assert warned("filter: item.Id > 2") == {
        "filtered": "workers.xml: 2 of 5 records left out, by the filter: "
        "record 1 (line 2), record 2 (line 3). Change the filter if they should be included."
    }


def test_a_run_does_not_warn_of_its_filter_and_show_explains_it(warned, cli):
    assert warned("filter: item.Id > 2, aggregate: {n: {count: true, when: 'false'}}", command="run") == {}
    notes = cli("show", "last", "--json").json["notes"]
    assert [note["code"] for note in notes] == ["filtered", "aggregation_condition"]
    assert "note: workers.xml: 2 of 5 records left out, by the filter" in cli("show", "last").stdout


def test_a_path_one_level_too_high_is_named(warned):
    assert warned("size: 2", items='"/Workers"') == {
        "path_too_high": "workers.xml: `/Workers` matched 1 item; it has 5 `Worker` children: "
        "did you mean `/Workers/Worker`?"
    }


def test_what_an_aggregations_condition_left_out_is_named(warned):
    assert warned("size: 1, aggregate: {n: {count: true, when: batch.number > 2}}") == {
        "aggregation_condition": 'Load: "n" leaves out 2 of 5 passes by its condition: pass 1, pass 2. '
        "Change its `when` if they should be included."
    }


def test_keys_that_are_empty_or_differ_in_case_are_named(warned):
    assert warned("group_by: item.Dept") == {
        "empty_keys": "workers.xml: the key is empty in 1 record: record 4 (line 5). "
        "Empty keys count as one key. Fill them in, or filter these records out.",
        "similar_keys": "workers.xml: keys that differ only in case or blanks make separate groups, "
        'in 1 set: "HR" / "hr". Correct them, or use ignore_case or .trim(); '
        "if they are meant to differ, set distinct_keys.",
    }


@pytest.mark.parametrize("command", ["plan", "run"])
def test_one_value_read_from_a_whole_batch_is_named(warned, command):
    message = warned(logging('batch.stringAtXPath("//Id")'), command=command)["one_value"]
    assert message.startswith("flow.yaml:2:")
    assert message.endswith(
        'Load: stringAtXPath("//Id") reads one value from a whole batch. In batch 1 (records 1, 2, 3 and 2 '
        "more) it matches 5 and passes over 4 values. Send the batch itself, or loop over its records. "
        "If the first is meant, select it in the path."
    )


@pytest.mark.parametrize("batch", ["document.asJSON", "documents.get(0).asJSON()", "data.Keep.it"])
def test_one_value_that_a_child_reads_from_its_batch_is_named(warned, write, batch):
    steps = logging(f'{batch}.numberAtJsonPath("$[*].id")')
    write("child.yaml", steps.replace("[", "[{values: Keep, set: {it: document}}, ", 1))
    options = "size: 2, steps: [{trigger: Send, flow: child.yaml, document: batch}]"
    message = warned(options, items='"$[*]"', source="workers.json")["one_value"]
    assert message.startswith("child.yaml:1:")
    assert "In batch 1 (records 1, 2) it matches 2 and passes over 1 value." in message


@pytest.mark.parametrize(
    "options",
    [
        logging('batch.stringAtXPath("(//Id)[1]")'),
        logging('batch.first.stringAtXPath("//Id")'),
        logging('batch.isValueAtXPath("//Id")'),
        "size: 1, " + logging('batch.stringAtXPath("//Id")'),
        "group_by: item.Dept, " + logging('batch.stringAtXPath("//Dept")'),
    ],
)
def test_a_read_that_passes_over_nothing_is_not_named(warned, options):
    assert "one_value" not in warned(options)
