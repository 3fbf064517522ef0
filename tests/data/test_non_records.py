"""Totals, notes and labels never pass as records; the advice gives the right rows; look-alikes load."""

import re
from decimal import Decimal
from unittest import mock

import pytest

from orchestrate.data import Needs, read, write_records
from orchestrate.data.tables import csv_source
from orchestrate.errors import InputError

STAFF = "id,name,hired,amount\nA1,Ana,2026-01-05,100.00\nA2,Bo,2026-02-06,200.00\n"
TEAMS = "team,name,amount\nEast,Ana,100.00\nEast,Bo,200.00\n{}\nWest,Cy,50.00\nWest,Di,25.00\n{}\n"


def refusals(path, **options):
    """The reason for each line that is refused."""
    chunks = read(path, **options).chunks(Needs())
    return {chunk.lines[at]: reason for chunk in chunks for at, reason in chunk.invalid.items()}


def advised(*reasons):
    """The options that the reasons name, as a flow would give them."""
    found = (re.search(r"read: \{(\w+): (\w+)\}", reason).groups() for reason in reasons)
    return {name: int(value) if value.isdigit() else value for name, value in found}


def total(source):
    return sum(Decimal(row.amount) for row in source)


@pytest.mark.parametrize(
    ("text", "lines", "options", "amount"),
    [
        (STAFF + "Total,,,300.00\nAverage,,,150.00", [4, 5], {"trailer": 2}, 300),
        (STAFF + "Ergebnis,,,300.00", [4], {"trailer": 1}, 300),
        (STAFF + "Kopā,,,300.00\nVidēji,,,150.00", [4, 5], {"trailer": 2}, 300),
        (STAFF + "2,,,300.00", [4], {"trailer": 1}, 300),
        (STAFF + ",Kopā,,300.00", [4], {"trailer": 1}, 300),
        (STAFF + "Total,,,999.00", [4], {"trailer": 1}, 300),
        (STAFF + "Total,2 people,,$300.00", [4], {"trailer": 1}, 300),
        (STAFF + "Subtotal,,,300.00\nTax,,,30.00\nTotal,,,330.00", [4, 5, 6], {"trailer": 3}, 300),
        (STAFF + "Total,,,300.00\n\nPrinted by payroll", [4, 6], {"trailer": 2}, 300),
        (STAFF + ",,,\nOpen accounts,,,\nCopyright (c) Us,,,\nUs,,,", [5, 6, 7], {"trailer": 3}, 300),
        (STAFF + "End of report,,,", [4], {"trailer": 1}, 300),
        (STAFF + "Record count:,2,,", [4], {"trailer": 1}, 300),
        ("name,amount\nAna,1\nBo,2\nTotal,3\nAverage,1.5", [4, 5], {"trailer": 2}, 3),
        ("name,amount\nAna,1\nBo,2\n* Amounts are before tax,", [4], {"trailer": 1}, 3),
        ("name,amount\nAna,3.33\nBo,3.33\nCy,3.33\nTotal,10.00", [5], {"trailer": 1}, Decimal("9.99")),
        (TEAMS.format("Total for East,,300.00", "Total for West,,75.00"),
         [4, 7], {"total_rows": "drop"}, 375),
        (TEAMS.format("East,,300.00", "West,,75.00\n,,375.00"), [4, 7, 8], {"total_rows": "drop"}, 375),
        (TEAMS.format("East,Total,300.00", "West,Total,75.00"), [4, 7], {"total_rows": "drop"}, 375),
        (TEAMS.format("Kopā,,300.00", "Kopā,,75.00\nViss,,375.00"), [4, 7, 8], {"total_rows": "drop"}, 375),
        (TEAMS.format(",,300.00", ""), [4], {"total_rows": "drop"}, 375),
        (TEAMS.format(",,300.00", ",,75.00\n\nDraft,,"),
         [4, 7, 9], {"total_rows": "drop", "trailer": 1}, 375),
        ("team,name,amount\nE,Ana,1\nE,,1\nW,Bo,2\nW,Cy,3\nW,,5", [3, 6], {"total_rows": "drop"}, 6),
        ("id,name,amount\nEast,,\n1,A,1\n2,B,2\n,,3\nW,,\n3,C,4\n,,4",
         [2, 5, 6, 8], {"total_rows": "drop"}, 7),
        ("t,n,amount\nE total,,3\nE,A,1\nE,B,2\nW total,,9\nW,C,4\nW,D,5",
         [2, 5], {"total_rows": "drop"}, 12),
        ("name,amount\nAna,1\nBo,2\nGrand total,4", [4], {"trailer": 1}, 3),
        ("name,amount\nAna,1\nBo,2\nTotal,3\nMin,1\nMax,2", [4, 5, 6], {"trailer": 3}, 3),
        ("name,amount,share\nAna,1,25%\nBo,3,75%\nAll,4,100%", [4], {"trailer": 1}, 4),
        ("type,id,amount\nD,1,5\nD,2,6\nT,2,11", [4], {"trailer": 1}, 11),
        ("n,cur,amount\nA,EUR,1\nB,USD,2\nC,EUR,4\nTotal EUR,,5\nTotal USD,,2", [5, 6], {"trailer": 2}, 7),
        ("id,n,amount\n1,x,5\n2,y,6\n,,----\n,,11\n,,====", [4, 5, 6], {"trailer": 3}, 11),
        ("id,n,amount\n1,x,1\nPage 1 of 2,,\n3,z,5\nPage 2 of 2,,", [3, 5], {"total_rows": "drop"}, 6),
        ("id,n,amount\nIn Oslo,,\n1,x,1\nIn Rome,,\n3,z,5", [2, 4], {"total_rows": "drop"}, 6),
        ("id,amount\n--,------\n1,5\n2,6", [2], {"total_rows": "drop"}, 11),
        ("t,n,amount\nE,,3\nE,A,1\nE,B,2\nW,,9\nW,C,4\nW,D,5", [2, 5], {"total_rows": "drop"}, 12),
        ("t,n,amount\nE,,3\n,A,1\n,B,2\nW,,4\n,C,4\nGrand Total,,7", [2, 5, 7], {"total_rows": "drop"}, 7),
        ("t,n,amount\nViss,,7\nE,,3\nE,A,1\nE,B,2\nW,,4\nW,C,4", [2, 3, 6], {"total_rows": "drop"}, 7),
        (TEAMS.format("East,All,300.00", "West,All,75.00\nAll,All,375.00"),
         [4, 7, 8], {"total_rows": "drop"}, 375),
        ("name,team,amount\nAna,X,10\nBo,Y,20\nCy,Z,45\nKopā,3,75", [5], {"trailer": 1}, 75),
        ("id,amount,currency\n1,10,EUR\n2,25,EUR\nAmount due,35,EUR", [4], {"trailer": 1}, 35),
        ("id,n,amount\n1,A,1\n2,B,2\nQ1,,3\n3,A,4\n4,B,5\nQ2,,9", [4, 7], {"total_rows": "drop"}, 12),
        ("name,team,amount\nAna,HR,1\nBo,IT,2\nTOTAL,N/A,3", [4], {"trailer": 1}, 3),
        ("name,team,amount\nAna,HR,1\nBo,IT,2\nCompany total,All teams,3", [4], {"trailer": 1}, 3),
        ("id,name,amount\n1,Ana,10\n2,Bo,20\n99999,TOTAL,30", [4], {"trailer": 1}, 30),
        ("name,amount\nAna,1\nBo,2\nMonthly total payable,3", [4], {"trailer": 1}, 3),
        ("name,amount\nAna,10.50\nBo,23.50\nCy,45.25\nKopā,79.25", [5], {"trailer": 1}, Decimal("79.25")),
        ("name,amount\nNom,Montant\nAna,1\nBo,2", [2], {"header_rows": 2}, 3),
        ("id,name,amount\n,,EUR\n1,Ana,1\n2,Bo,2", [2], {"header_rows": 2}, 3),
        ("worker_id,amount\nWorker ID,Amount\nE-101,1\nE-102,2", [2], {"header_rows": 2}, 3),
        ("id,hired,amount\nNr,Eintritt,Betrag\n1,2026-01-05,1\n2,2026-01-06,2", [2], {"header_rows": 2}, 3),
        ("id,name,amount\nId,Name,Amount\n-,,$\n1,Ana,1\n2,Bo,2", [2, 3], {"header_rows": 3}, 3),
    ],
)  # fmt: skip
def test_rows_that_are_no_records_are_named_and_the_advice_gives_the_right_sum(
    saved, text, lines, options, amount
):
    path = saved("a.csv", text)
    reasons = refusals(path)
    assert (sorted(reasons), advised(*reasons.values())) == (lines, options)
    assert total(read(path, **options)) == amount


@pytest.mark.parametrize(
    "text",
    [
        STAFF + "A3,Cy,2026-03-07,300.00",
        STAFF + "A3,Total,2026-03-07,300.00",
        STAFF + "A3,,,300.00",
        STAFF + "\nA3,,,",
        "firm,amount\nShell,100\nTotal,250\nBP,40",
        "firm,amount\nShell,100\nTotal,250",
        "firm,country,amount\nShell,NL,100\nBP,UK,200\nTotal,FR,300",
        "firm,note,amount\nShell,,100\nBP,late,200\nEni,,5\nTotal,,250",
        "firm,city,amount\nShell,Hague,100\nBP,London,200\nTotal Energies,,500",
        "name,city,amount\nAna,Oslo,100\nBo,Rome,200\nCy,,300\nDi,Oslo,50",
        "name,city,amount\nAna,Oslo,1200.50\nBo,Rome,80.25\nCy,Bern,1280.75",
        "name,amount\nAna,100\nBo,250\nCy,400\nDi,750",
        "name,amount\nAna,0\nBo,0\nCy,79.25\nDi,79.25",
        "name,amount\nAna,10.50\nBo,23.50\nCy,45.25\nBank,-79.25",
        "name,amount\nAna,1\nBo,1\nCy,2\nDi,4",
        "team,name,amount\nE,,3\nE,A,1\nE,B,2\nW,,8\nW,C,4\nW,D,5",
        "name,note,amount\nAna,,5\nBo,late,5\nCy,,7\nDi,new,7",
        "id,note,amount\n1,late,1\n2,new,2\nT17,,8",
        "id,note,amount\n1,late,1\n2,new,2\nT17,,",
        "firm,city,amount\nShell,Hague,100\nBP,London,200\nTotal Energies,N/A,500",
        "item,amount\nSoap,1\nColgate Total Care,5\nRice,2",
        "name,room,amount\nAna,Hall,1\nBo,Attic,2\nCy,12,3",
        "name,region,amount\nAna,East,1\nBo,West,2\nCy,All,3",
        "name,email,amount\nAna,a@x.org,100\nBo,,100\nCy,c@x.org,5",
        "name,city,amount\nAna,Oslo,0\nBo,Rome,0\nCy,,0",
        "name,city,amount\nAna,Oslo,1\nBo,Rome,2\nMary Ann,,",
        "name,city,amount\nAna,Oslo,1\nMax,,2\nMin,,1",
        "journal,account,debit,credit\nJ1,6000,100,\nJ1,6100,200,\nJ1,2000,,300",
        "journal,account,amount\nJ1,6000,100\nJ1,6100,-100\nJ1,,0",
        "name,hired,amount\nAna,n/a,TBD\nBo,2026-01-05,2\nCy,2026-01-06,3",
        "name,amount\nAna,free\nBo,2\nCy,3",
        "name,value\nName,Ana\nTeam,East\nHired,2026-01-05\nGrade,7",
        "type,name\nType,Ana\nOther,Bo",
        ",name\nA,ann\nB,bob\nC,cy",
        ",,name\nA,x,ann\nB,y,bob",
        'id,address\n1,"12 Main St\nSpringfield, IL"\n2,Oslo',
    ],
)
def test_a_file_that_only_looks_so_loads_whole(saved, text):
    source = read(saved("a.csv", text))
    assert len(list(source)) == len(re.sub(r'"[^"]*"|\n(?=\n)', "", text).splitlines()) - 1
    assert source.notes == []


def test_a_trailer_that_is_too_short_does_not_let_the_other_totals_in(saved):
    path = saved("a.csv", TEAMS.format("Total for East,,300.00", "Total for West,,75.00"))
    assert list(refusals(path, trailer=1)) == [4]
    assert total(read(path, total_rows="keep")) == 750
    assert advised(*refusals(saved("b.csv", STAFF + "Total,,,300\nAverage,,,150"), trailer=1).values()) == {
        "trailer": 2
    }


@pytest.mark.parametrize("options", [{}, {"trailer": 1}, {"total_rows": "drop"}])
def test_a_pivot_table_whose_subtotals_look_like_records_is_refused(saved, options):
    path = saved("a.csv", "name,amount\nEast,300\nAna,100\nBo,200\nWest,75\nCy,75\nGrand Total,375\n")
    with pytest.raises(InputError, match="twice as much"):
        list(read(path, **options))


def test_a_total_that_was_set_aside_does_not_come_back_as_a_record(saved, tmp_path):
    source = read(saved("a.csv", STAFF + "Total,,,300.00"))
    [chunk] = source.chunks(Needs())
    rejects = write_records(tmp_path / "rejects", source.layout, [(chunk.records()[2], 4, chunk.invalid[2])])
    assert "set aside as a total" in refusals(rejects)[2]
    assert total(read(rejects, total_rows="keep")) == 300


def test_dropped_totals_are_named(saved):
    source = read(saved("a.csv", TEAMS.format(",,300.00", ",,75.00")), total_rows="drop")
    assert total(source) == 375
    assert [note.message for note in source.notes] == ["a.csv: totals are left out: lines 4 and 7."]


@pytest.mark.parametrize(
    ("middle", "end"),
    [("Total,,3000\n", ""), ("Kopā,,3000\n", ""), (",East,3000\n", ""), (",,3000\n", ",,3000\n")],
)
def test_a_total_far_down_a_long_table_is_found(saved, middle, end):
    rows = "".join(f"E{at},Ana,1\n" for at in range(3000))
    path = saved("a.csv", f"id,name,amount\n{rows}{middle}{rows}{end}")
    with mock.patch.multiple(csv_source, BLOCK_BYTES=4000, _SAMPLE_BYTES=4000):
        try:
            reason = refusals(path)[3002]
        except InputError as error:  # Its chunk had been handed on.
            reason = str(error)
        assert "3002" in reason
        assert total(read(path, **advised(reason))) == 6000


@pytest.mark.parametrize(
    ("row", "middle"),
    [
        ("{at},Ana,Pay,1", "2999,Subtotal,,3000"),
        ("{at},Ana {at},Pay,1", "2999,,TOTAL,3000"),
        ("E{at},Ana,Pay,1", "E2999,Ana,Total,3000"),
        ("E{at},6100,7,1", "E2999,6100,Zwischensumme,3000"),
        ("{at},Total Rewards {at},Pay {at},1", "2999,Subtotal,,3000"),
    ],
)
def test_a_subtotal_with_an_id_and_a_later_label_stops_a_long_table(cli, write, monkeypatch, row, middle):
    monkeypatch.setenv("ORCHESTRATE_WORKERS", "1")
    rows = "".join(row.format(at=at) + "\n" for at in range(3000))
    stopped = cli("batch", write("a.csv", f"id,name,kind,amount\n{rows}{middle}\n{rows}"))
    assert stopped.returncode == 2
    assert re.search("3002.*--total-rows drop", stopped.stderr)


def test_a_full_last_row_that_adds_up_a_long_table_is_found(saved):
    path = saved("a.csv", "name,amount\n" + "Ana,1.25\n" * 301 + "Kopā,376.25\n")
    assert total(read(path, **advised(refusals(path)[303]))) == Decimal("376.25")


@pytest.mark.parametrize(
    ("end", "without", "including"), [("", "1280.75", "2561.50"), ("Di,Oslo,5.00\n", "1285.75", "2566.50")]
)
def test_a_row_that_may_be_a_record_is_offered_both_ways_with_their_sums(saved, end, without, including):
    text = f"name,city,amount\nAna,Oslo,1200.50\nBo,Rome,80.25\nCy,,1280.75\n{end}"
    german = saved("b.csv", text.replace(",", ";").replace(".", ","))
    for path in (german, saved("a.csv", text)):
        [reason] = refusals(path).values()
        assert f'check line 4: "amount" comes to {without} without it, and to {including} with it' in reason
    assert total(read(path, **advised(reason))) == Decimal(without)
    assert total(read(path, total_rows="keep")) == Decimal(including)


def test_totals_above_their_groups_are_found_all_through_a_long_table(saved):
    groups = "".join(f"T{at},,{3 * at}\nT{at},Ana,{at}\nT{at},Bo,{2 * at}\n" for at in range(1, 101))
    path = saved("a.csv", f"team,name,amount\n{groups}")
    assert total(read(path, **advised(*refusals(path).values()))) == 15150


def test_a_second_header_is_found_however_long_the_rows_are(saved):
    rows = "".join(f"{at},2026-01-05,{'x' * 70_000}\n" for at in range(5))
    assert list(refusals(saved("a.csv", f"id,hired,text\nNr,Eintritt,Bemerkung\n{rows}"))) == [2]


@pytest.mark.parametrize("separator", "\t,")
def test_ditto_marks_do_not_swallow_rows(saved, separator):
    path = saved("a.csv", 'id,note\n1,"\n2,foo\n3,"\n4,bar\n'.replace(",", separator))
    with pytest.raises(InputError, match=r"lines 2 to 4 .*--quote none") as stop:
        list(read(path))
    assert [row.note for row in read(path, **advised(str(stop.value)))] == ['"', "foo", '"', "bar"]
    assert len(list(read(path, quote='"'))) == 2


def test_a_quoted_line_break_in_a_tsv_loads(saved):
    assert [row.note for row in read(saved("a.tsv", 'id\tnote\n1\t"a\nb"\n'))] == ["a\nb"]


@pytest.mark.parametrize("separator", "\t;|,")
def test_a_table_saved_as_text_names_the_format(saved, separator):
    path = saved("a.txt", "ID,Name\r\n007,Jörg\r\n008,Zoë\r\n".replace(",", separator).encode("utf-16"))
    with pytest.raises(InputError, match="--format csv"):
        list(read(path))
    assert [row.ID for row in read(path, format="csv")] == ["007", "008"]
    assert len(list(read(path, format="text"))) == 3


@pytest.mark.parametrize(
    "text", ["Berg, Ana\nSouza, Bo\n", "2027-01-02\tINFO\tup\n2027-01-03\tINFO\tdown\n", "\tone\n\ttwo\n"]
)
def test_lines_that_hold_separators_are_still_lines(saved, text):
    assert list(read(saved("a.txt", text))) == text.splitlines()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"error": "token expired"}'),
        ("a.json", '{"error": "invalid_grant", "error_description": "Expired"}'),
        ("a.json", '{"error": {"code": 401, "message": "No", "details": [{"a": 1}]}}'),
        ("a.json", '{"errors": [{"message": "No"}], "data": null}'),
        ("a.json", '{"success": false, "message": "No", "workers": []}'),
        ("a.json", '{"message": "Unauthorized"}'),
        ("a.json", '{"isSuccess": false, "msg": "No"}'),
        ("a.json", '{"title": "Forbidden", "status": 403}'),
        ("a.json", '[{"message": "Expired", "errorCode": "INVALID_SESSION_ID"}]'),
        ("a.xml", "<error><message>No</message></error>"),
        ("a.xml", "<e:Envelope xmlns:e='urn:e'><e:Body><e:Fault><a>No</a></e:Fault></e:Body></e:Envelope>"),
        ("a.csv", '{"error": "token expired"}'),
        ("a.csv", "<!DOCTYPE html>\n<html>\n<body>Sign in</body>\n</html>"),
    ],
)
def test_an_error_reply_is_not_a_record(saved, name, text):
    with pytest.raises(InputError, match="an error reply"):
        list(read(saved(name, text)))


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ('{"id": 7, "error": "typo"}', None),
        ('{"code": "404", "description": "Rent"}', None),
        ('{"status": "active", "error": null}', None),
        ('{"workers": [{"id": 7}], "error": null}', None),
        ('{"error": "token expired"}', "$"),
    ],
)
def test_a_record_may_speak_of_an_error(saved, text, items):
    assert len(list(read(saved("a.json", text), items))) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", TEAMS.format("Total for East,,300.00", "Total for West,,75.00")),
        ("a.csv", "worker_id,amount\nWorker ID,Amount\nE-101,300\nE-102,75\n"),
        ("a.csv", "Payroll,January,\nid,name,amount\n1,Ana,300\n2,Bo,75\n"),
        ("a.tsv", 'amount\tnote\n100\t"\n200\tfoo\n75\t"\n'),
        ("a.txt", "id\tamount\n1\t300\n2\t75\n"),
    ],
)
def test_the_flag_that_a_stop_names_works_as_it_is_written(cli, write, name, text):
    command = ["batch", write(name, text), "--sum", "item.amount"]
    stopped = cli(*command)
    assert stopped.returncode == 2
    assert "sum 375" in cli(*command, *re.search(r"(--[a-z-]+) (\w+)", stopped.stderr).groups()).stdout
