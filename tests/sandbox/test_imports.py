import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import SimpleNamespace

import pytest
from sandbox.messages import (
    applicant,
    email,
    journal,
    line,
    post,
    request,
    result,
    send_applicants,
    tag,
    texts,
)

from orchestrate.sandbox import Sandbox


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (applicant("B", last_name=""), "needs a Last_Name"),
        (applicant("B", contact=""), "needs an email address, a phone number or an address"),
        (applicant("B", contact=email("mira@example")), "'mira@example' is not a valid email"),
        (applicant("B", contact=email("mira@example.com", usage="")), "needs Usage_Data"),
        (applicant("B", contact=email("mira@") + email("mira@example.com")), "'mira@' is not a valid email"),
        (applicant("B").replace("Legal_Name", "Preferred_Name"), "needs a First_Name"),
        (applicant("B", country="ZZ"), "Unknown country"),
        (applicant("B", updates="nobody"), "'nobody' is not a valid ID"),
    ],
)
def test_a_bad_applicant_is_refused_while_its_neighbours_load(sandbox, bad, reason):
    status, [message] = result(sandbox, send_applicants(sandbox, applicant("A"), bad, applicant("C")))

    assert (status, *message[:2]) == ("CompletedWithErrors", "2", "B")
    assert reason in message[2]
    assert [each.id for each in sandbox.applicants] == ["A", "C"]


def test_a_repeated_id_is_refused_within_a_request_and_across_requests(sandbox):
    first = send_applicants(sandbox, applicant("A"), applicant("A", last_name="Other"))
    second = send_applicants(sandbox, applicant("A", last_name="Other"))

    assert result(sandbox, first)[1] == [("2", "A", "The Applicant_ID 'A' is already in use.")]
    assert result(sandbox, second)[1] == [("1", "A", "The Applicant_ID 'A' is already in use.")]
    assert [each.last_name for each in sandbox.applicants] == ["Okafor"]
    assert sandbox.repeated_ids == ["A", "A"]


def test_each_record_of_an_import_keeps_its_own_data_whatever_stands_before_it(sandbox):
    empty, twice = (
        "<wd:Applicant/>",
        applicant("T").replace("</wd:Applicant>", "<wd:Applicant_Data/></wd:Applicant>"),
    )
    people = empty, twice, applicant("A", "Abara"), applicant("B", ""), applicant("C", "Costa")
    said = result(sandbox, send_applicants(sandbox, *people))[1]

    assert [(line, "exactly one" in reason) for line, _, reason in said] == [
        ("1", True),
        ("2", True),
        ("4", False),
    ]
    assert [(each.id, each.last_name) for each in sandbox.applicants] == [("A", "Abara"), ("C", "Costa")]


def test_a_read_with_criteria_sees_each_change_since_the_last(sandbox):
    def found(address="mira@example.com"):
        asked = request("Get_Applicants", tag("Request_Criteria", tag("Email_Address", address)))
        return texts(post(sandbox, "Recruiting", asked), "wd:Applicant_ID")

    send_applicants(sandbox, applicant("A"), applicant("B", contact=email("bo@example.com")))
    assert (found(), found("bo@example.com")) == (["A"], ["B"])
    send_applicants(sandbox, applicant("C"))
    assert found() == ["A", "C"]
    sandbox.delete("Applicant", "A")
    assert found() == ["C"]
    sandbox.refresh()
    assert found() == []


def test_a_reference_updates_the_applicant(sandbox):
    send_applicants(sandbox, applicant("A"), applicant("", last_name="Eze", contact="", updates="A"))

    assert [each[:5] for each in sandbox.applicants] == [("A", "Mira", "Eze", "CA", "mira@example.com")]


def test_applicants_without_ids_are_given_unused_ones(sandbox):
    by_phone = applicant("", country="USA", contact=tag("Phone_Data", tag("Phone_Number", "5550100")))
    receipt = send_applicants(sandbox, applicant("APPLICANT-000002"), by_phone, by_phone)

    assert result(sandbox, receipt) == ("Completed", [])
    assert len({each.id for each in sandbox.applicants}) == 3


def test_validate_only_gives_the_messages_and_stores_nothing(sandbox):
    rehearsal = {"headers": {"X-Validate-Only": "1"}}
    people = send_applicants(sandbox, applicant("A"), applicant("A"), **rehearsal)
    books = post(
        sandbox, "Financial_Management", journal("J", line("1", "5"), line("2", "", "5")), **rehearsal
    )

    assert [message[0] for message in result(sandbox, people)[1]] == ["2"]
    assert result(sandbox, books) == ("Completed", [])
    assert sandbox.applicants == sandbox.journals == []


def test_an_import_is_processing_until_its_time_has_passed(monkeypatch):
    with Sandbox(import_time=600) as sandbox:
        receipt = send_applicants(sandbox, applicant("A"))
        assert (result(sandbox, receipt), sandbox.applicants) == (("Processing", []), [])

        later = SimpleNamespace(monotonic=lambda: time.monotonic() + 600)
        monkeypatch.setattr("orchestrate.sandbox.imports.time", later)
        assert (result(sandbox, receipt), len(sandbox.applicants)) == (("Completed", []), 1)


def test_racing_imports_store_each_id_once(sandbox):
    batch = [applicant(f"A{number}") for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: send_applicants(sandbox, *batch), range(8)))

    assert (len(sandbox.applicants), len(sandbox.repeated_ids)) == (200, 1400)


def test_a_balanced_journal_loads_once_with_its_exact_amounts(sandbox):
    body = journal("J", line("a", "0.10"), line("b", "0.20", "0"), line("c", "", "0.30"), control_total="0.3")

    assert result(sandbox, post(sandbox, "Financial_Management", body)) == ("Completed", [])
    assert result(sandbox, post(sandbox, "Financial_Management", body)) == (
        "Failed",
        [(None, None, "The Accounting_Journal_ID 'J' is already in use.")],
    )
    [stored] = sandbox.journals
    assert [each.debit for each in stored.lines] == [Decimal("0.10"), Decimal("0.20"), None]


@pytest.mark.parametrize(
    ("body", "place", "reason"),
    [
        (
            journal("J", line("a", "5"), line("b", "", "4.99")),
            (None, None),
            "debits are 5 and credits are 4.99",
        ),
        (journal("J", line("a", "5"), line("b", "1", "6")), ("2", "b"), "both a debit and a credit"),
        (journal("J", line("a")), ("1", "a"), "needs a debit or a credit"),
        (
            journal("J", line("a", "5"), line("b", "", "5"), control_total="6"),
            (None, None),
            "control total is 6",
        ),
        (journal("J"), (None, None), "at least one line"),
    ],
)
def test_a_bad_journal_fails_whole(sandbox, body, place, reason):
    status, [message] = result(sandbox, post(sandbox, "Financial_Management", body))

    assert (status, message[:2], sandbox.journals) == ("Failed", place, [])
    assert reason in message[2]
