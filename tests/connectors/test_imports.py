"""From an import's receipt to each record's outcome."""

import re

import pytest
from servers import Server, soap, soap_fault

from orchestrate import AwaitImport, BatchLoop, Flow, Run, Soap
from orchestrate.connectors import Reply
from orchestrate.connectors.workday.conventions import receipt_of
from orchestrate.connectors.workday.imports import ImportMessage, ImportResult, judge_import

WD = 'xmlns="urn:com.workday/bsvc" xmlns:wd="urn:com.workday/bsvc"'
SERVICE = "/ccx/service/acme/Recruiting/v44.1"


def process(status, more=""):
    ids = f'<ID wd:type="WID">f00</ID><ID wd:type="Background_Process_Instance_Status_ID">{status}</ID>'
    data = f"<Import_Process_Data><Status_Reference>{ids}</Status_Reference>{more}</Import_Process_Data>"
    listed = f"<Response_Data><Import_Process>{data}</Import_Process></Response_Data>"
    return soap(f"<Get_Import_Processes_Response {WD}>{listed}</Get_Import_Processes_Response>")


def messages(lines, total, pages=1):
    data = "<Data><Severity>Error</Severity><Line_Number>{}</Line_Number></Data>"
    listed = "".join(f"<Import_Process_Message>{data.format(n)}</Import_Process_Message>" for n in lines)
    counts = f"<Total_Results>{total}</Total_Results><Total_Pages>{pages}</Total_Pages>"
    parts = f"<Response_Results>{counts}</Response_Results><Response_Data>{listed}</Response_Data>"
    return soap(f"<Get_Import_Process_Messages_Response {WD}>{parts}</Get_Import_Process_Messages_Response>")


def receipt(id_type="WID"):
    reference = f'<Import_Process_Reference><ID wd:type="{id_type}">abc</ID></Import_Process_Reference>'
    return soap(f"<Put_Import_Process_Response {WD}>{reference}</Put_Import_Process_Response>")


@pytest.fixture
def waits():
    return []


@pytest.fixture
def load(clock, waits):
    sleep, clock.longest_sleep = clock.sleep, 3600
    clock.sleep = lambda seconds: (waits.append(seconds), sleep(seconds))

    def load(server, count=3, listed=None, **options):
        listed = listed or "<Applicant/>" * count
        request = f"<Import_Applicant_Request {WD}>{listed}</Import_Applicant_Request>"
        steps = [Soap("Send", text=request), AwaitImport("Result", handle="data.Send.handle", **options)]
        connection = {"url": server.url + SERVICE, "username": "ada@acme", "password": "s3cret-s3cret"}
        loop = BatchLoop("Load", items=[{"n": n} for n in range(count)], size=count, steps=steps)
        return Flow("Import", connections={"tenant": connection}, steps=[loop]).run(clock=clock)

    return load


def outcomes(run):
    return "".join(record.outcome[0] for record in Run(run.run).records())


def error(line=None, identifier="", severity="Error"):
    return ImportMessage(severity, "Bad email.", line, identifier)


def test_an_import_is_polled_ever_more_slowly_and_all_its_messages_are_read(load, waits):
    running = process("Processing", "<Percent_Complete>1</Percent_Complete>")
    done = process("Completed", "<Has_Messages>1</Has_Messages>")
    with Server(receipt(), *[running] * 4, done, messages([1, 2], 3, 2), messages([7], 3, 2)) as server:
        run = load(server, count=8, interval="100ms")
    assert waits == pytest.approx([0.05, 0.075, 0.1, 0.1])
    assert outcomes(run) == "rraaaara"
    assert {request.path for request in server.requests[1:]} == {"/ccx/service/acme/Integrations/v44.1"}
    assert [re.search(r"Page>(\d+)", request.text)[1] for request in server.requests[6:]] == ["1", "2"]


def test_polling_ends_at_its_deadline_with_the_last_status(load, waits):
    with Server(receipt(), process("Thinking")) as server:
        run = load(server, deadline=60)
    assert re.search(r'"Thinking" .* of 60 s', str(run))
    assert (outcomes(run), sum(waits)) == ("uuu", pytest.approx(60))


def test_an_unfamiliar_status_is_finished_once_it_has_a_completion_time(load):
    ended = process("Halted", "<Process_Completed_DateTime>2027-03-01T09:00:00Z</Process_Completed_DateTime>")
    with Server(receipt(), process("Halted"), ended, messages([], 0, 0)) as server:
        assert outcomes(load(server)) == "uuu"
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "pages",
    [
        [messages([], 0, 0)],
        [messages([1], 2)],
        [messages([1], 2, 2), messages([], 2, 2)],
        [messages([1], 2, 2)],
    ],
)
def test_messages_that_were_promised_and_not_given_leave_the_batch_unknown(load, pages):
    with Server(receipt(), process("Completed", "<Has_Messages>1</Has_Messages>"), *pages) as server:
        assert outcomes(load(server)) == "uuu"


def test_a_refused_poll_is_an_error_in_the_servers_words(load):
    with Server(receipt(), soap_fault("Client.validationError", "No such import.")) as server:
        assert re.search(r"import abc: .* No such import", str(load(server)))


@pytest.mark.parametrize("id_type", ["WID", "Background_Process_Instance_ID"])
def test_an_import_is_polled_by_the_id_on_its_receipt(load, id_type):
    with Server(receipt(id_type), process("Completed", "<Has_Messages>0</Has_Messages>")) as server:
        assert outcomes(load(server)) == "aaa"
    _, poll = server.requests
    assert f'<wd:ID wd:type="{id_type}">abc</wd:ID>' in poll.text


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("<A><N/></A>\n <A><N/></A><A><N/></A><A><N/></A>", "araa"),
        ("<A><N/></A ><A/><A><N/></A><A><N/></A>", "araa"),
        ("<A><N/></A><A><N/></A><A><N/></A><A><N/></A><A><N/></A>", "uuuu"),
        ("<A><N/></A><A><N/></A ><A/><A><N/></A><A><N/></A>", "uuuu"),
        ("<A><N/></A><A><N/></A><A/><A><N/></A><A><N/></A>", "uuuu"),
        ("<A><N/></A><A><A><N/></A><A><N/></A></A><A><N/></A>", "uuuu"),
        ("<A><N/></A><A><!--</A><A>--></A><A><N/></A>", "uuuu"),
        ("<A><N/></A><A><![CDATA[</A><A>]]></A><A><N/></A>", "uuuu"),
        ("<A><N/></A><A><?note </A><A>?></A><A><N/></A>", "uuuu"),
        ('<A xmlns="urn:other"><N/></A><A><N/></A><A><N/></A><A><N/></A>', "uuuu"),
        ("<A/>" * 4 + "<B_Reference>1</B_Reference>" * 3, "araa"),
    ],
)
def test_a_line_names_a_record_only_if_the_request_has_one_element_for_each(load, listed, expected):
    with Server(receipt(), process("CompletedWithErrors"), messages([2], total=1)) as server:
        assert outcomes(load(server, count=4, listed=listed)) == expected


def test_other_replies_are_no_receipts():
    assert receipt_of(Reply(200, {}, b'{"id": 1}')) is None
    assert receipt_of(Reply(200, {}, process("Completed").body.encode())) is None


@pytest.mark.parametrize(
    ("status", "said", "shape", "outcomes"),
    [
        ("Completed", [], "records", "aaa"),
        ("COMPLETED_WITH_WARNINGS", [error(1, severity="Warning"), error(severity="info")], "records", "aaa"),
        ("Completed", [error(2), error(2, severity="Critical")], "records", "ara"),
        ("Completed with Errors", [error(1, "C")], "records", "uau"),
        ("Completed with Errors", [error(1, "C"), error(3, "C")], "records", "uar"),
        ("Completed", [error(identifier="B")], "records", "ara"),
        ("Completed", [error(0, "B")], "records", "uuu"),
        ("Completed", [error(1, "elsewhere")], "records", "raa"),
        ("Completed", [error(identifier="B")], "other", "uuu"),
        ("Completed", [error(2)], "other", "uuu"),
        ("Completed", [error(1), error()], "records", "uuu"),
        ("Completed", [error(4)], "records", "uuu"),
        ("Completed", [error(0)], "records", "uuu"),
        ("Completed", [error(2, severity="Notable")], "records", "aua"),
        ("CompletedWithErrors", [error(1, severity="Warning")], "records", "uuu"),
        ("Failed", [], "records", "uuu"),
        ("Failed", [error(2)], "records", "uru"),
        ("Halted", [], "records", "uuu"),
        ("Failed", [error()], "document", "rrr"),
        ("Completed", [error(2)], "document", "rrr"),
        ("Failed", [], "document", "uuu"),
        ("Completed", [error(2, severity="Warning")], "document", "aaa"),
    ],
)
def test_each_record_is_accepted_rejected_or_unknown(status, said, shape, outcomes):
    judgement = judge_import(ImportResult(status, said), shape, 3, ["A", "B", "C"])
    assert "".join(judgement.of(position)[0][0] for position in range(3)) == outcomes


@pytest.mark.parametrize(
    ("said", "outcome"),
    [("<Validate_Only>1</Validate_Only>", "n"), ("<Validate_Only>0</Validate_Only>", "a"), ("", "a")],
)
def test_an_import_that_says_it_only_validated_has_stored_nothing(load, said, outcome):
    with Server(receipt(), process("Completed", f"<Has_Messages>0</Has_Messages>{said}")) as server:
        assert outcomes(load(server, count=1)) == outcome


def test_a_validation_run_accepts_nothing():
    judgement = judge_import(ImportResult("Completed", [error(1)], validate_only=True), "records", 2, None)
    assert (judgement.of(0), judgement.of(1)[0]) == (("rejected", "Bad email."), "not_sent")
