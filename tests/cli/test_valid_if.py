import csv

import pytest

PAY = "id,team,paid,due\nA,x,5,5\nB,x,7.50,7.05\nC,y,1,1\nD,z,9,0\n"
BALANCES = "valid_if: item.paid.toNumber() == item.due.toNumber()"


@pytest.fixture
def run(cli, write):
    def run(*options, rows=PAY, loop="batch_loop"):
        write("pay.csv", rows)
        lines = "".join(
            f"    {line}\n" for line in ("items: inputs.pay.iterator()", "key: item.id", *options)
        )
        write("flow.yaml", f"name: pay\ninputs:\n  pay: {{type: file}}\nsteps:\n  - {loop}: Load\n{lines}")
        return cli("run", "flow.yaml", "--input", "pay=pay.csv", "--rejects", "bad.csv")

    return run


def ids_in(path):
    return [row["id"] for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())]


@pytest.mark.parametrize("loop", ["batch_loop", "loop"])
def test_a_record_that_fails_is_set_aside_unless_it_is_filtered_out(run, tmp_path, loop):
    done = run(BALANCES, "skip_invalid: true", 'filter: item.team != "z"', loop=loop)
    assert done.returncode == 1, done.stderr
    assert "record 2 (B) was set aside" in done.stderr
    assert ids_in(tmp_path / "bad.csv") == ["B"]


def test_it_takes_its_group_along(run, tmp_path):
    run(BALANCES, "skip_invalid: true", "group_by: item.team")
    assert ids_in(tmp_path / "bad.csv") == ["A", "B", "D"]


def test_without_skip_invalid_it_stops_the_run_with_the_key_the_values_and_the_fix(run):
    done = run(BALANCES)
    assert done.returncode == 2
    assert 'record 2 (line 3), key "B": valid_if:' in done.stderr
    assert "with 7.50 on the left and 7.05 on the right. Correct the record." in done.stderr


def test_each_condition_of_a_list_counts_and_must_be_true_or_false(run):
    done = run("""valid_if: ['item.id != "A"', 'item.id.startsWith("B").not()', item.team]""")
    first, second, third, *_ = done.stderr.splitlines()
    assert '`item.id != "A"` is false, with "A" on the left' in first
    assert ".not()` is false. Correct" in second
    assert "must give true or false" in third


@pytest.mark.parametrize("unreadable", [1, 30])
def test_a_failed_expect_stops_the_run_and_sets_nothing_aside(run, tmp_path, unreadable):
    rows = PAY + "".join(f"E{number},x,five,5\n" for number in range(unreadable))
    expect = "expect: {each_batch: batch.totals.paid == batch.totals.due}"
    done = run("size: 1", "totals: {paid: item.paid, due: item.due}", expect, "skip_invalid: true", rows=rows)
    assert done.returncode == 2
    assert 'batch 2, from record 2 (line 3), key "B"' in done.stderr
    assert "paid 7.50, due 7.05. Correct it. To set such a record aside, check it in valid_if" in done.stderr
    assert '"five"' in done.stderr
    assert "set aside" not in done.stderr
    assert not (tmp_path / "bad.csv").exists()


def test_a_failed_expect_with_no_totals_gives_the_values_that_it_compared(run):
    done = run("size: 3", "expect: {each_batch: batch.count < 3}")
    assert "with 3 on the left and 3 on the right. Correct its records" in done.stderr
