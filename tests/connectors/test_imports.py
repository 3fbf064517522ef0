"""From an import's receipt to each record's outcome."""

import re

import pytest
from servers import Server, soap, soap_fault

from orchestrate.connectors import (
    ImportMessage,
    ImportResult,
    Reply,
    judge_import,
    read_import,
    receipt_of,
    shape_of,
)
from orchestrate.errors import StepError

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


@pytest.fixture
def read(fetch_from):
    def read(server, waits=None, receipt="abc", **options):
        sleep = ([] if waits is None else waits).append
        return read_import(fetch_from(server.url), sleep, server.url + SERVICE, receipt, **options)

    return read


def error(line=None, identifier="", severity="Error"):
    return ImportMessage(severity, "Bad email.", line, identifier)


def test_an_import_is_polled_ever_more_slowly_and_all_its_messages_are_read(read):
    running = process("Processing", "<Percent_Complete>1</Percent_Complete>")
    done = process("Completed", "<Has_Messages>1</Has_Messages>")
    waits = []
    with Server(*[running] * 4, done, messages([1, 2], 3, 2), messages([7], 3, 2)) as server:
        result = read(server, waits, max_interval=0.1)
    assert waits == pytest.approx([0.05, 0.075, 0.1, 0.1])
    assert ([message.line for message in result.messages], result.all_read) == ([1, 2, 7], True)
    assert {request.path for request in server.requests} == {"/ccx/service/acme/Integrations/v44.1"}
    assert [re.search(r"Page>(\d+)", request.text)[1] for request in server.requests[5:]] == ["1", "2"]


def test_polling_ends_at_its_deadline_with_the_last_status(read):
    waits = []
    with Server(process("Thinking")) as server, pytest.raises(StepError, match=r'"Thinking" .* of 60 s'):
        read(server, waits, deadline=60, now=lambda: 0)
    assert sum(waits) == pytest.approx(60)


def test_an_unfamiliar_status_is_finished_once_it_has_a_completion_time(read):
    ended = process("Halted", "<Process_Completed_DateTime>2027-03-01T09:00:00Z</Process_Completed_DateTime>")
    with Server(process("Halted"), ended, messages([], 0, 0)) as server:
        assert judge_import(read(server), "records", 2, None).outcome == "unknown"
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "pages",
    [
        [messages([], 0, 0)],
        [messages([1], 2)],
        [messages([1], 2, 2), messages([], 2, 2)],
        [messages([1], 2, 2)],
    ],
)
def test_messages_that_were_promised_and_not_given_leave_the_batch_unknown(read, pages):
    with Server(process("Completed", "<Has_Messages>1</Has_Messages>"), *pages) as server:
        assert judge_import(read(server), "records", 3, None).outcomes(3) == {"unknown"}


def test_a_refused_poll_is_an_error_in_the_servers_words(read):
    fault = soap_fault("Client.validationError", "No such import.")
    with Server(fault) as server, pytest.raises(StepError, match=r"import abc: .* No such import"):
        read(server)


@pytest.mark.parametrize("id_type", ["WID", "Background_Process_Instance_ID"])
def test_an_import_is_polled_by_the_id_on_its_receipt(read, id_type):
    reference = f'<Import_Process_Reference><ID wd:type="{id_type}">p1</ID></Import_Process_Reference>'
    body = soap(f"<Put_Import_Process_Response {WD}>{reference}</Put_Import_Process_Response>").body
    with Server(process("Completed", "<Has_Messages>0</Has_Messages>")) as server:
        read(server, receipt=receipt_of(Reply(200, {}, body.encode())))
    (request,) = server.requests
    assert f'<wd:ID wd:type="{id_type}">p1</wd:ID>' in request.text


def test_other_replies_are_no_receipts():
    assert receipt_of(Reply(200, {}, b'{"id": 1}')) is None
    assert receipt_of(Reply(200, {}, process("Completed").body.encode())) is None


@pytest.mark.parametrize(
    ("status", "said", "shape", "outcomes"),
    [
        ("Completed", [], "records", "aaa"),
        ("COMPLETED_WITH_WARNINGS", [error(1, severity="Warning"), error(severity="info")], "records", "aaa"),
        ("Completed", [error(2), error(2, severity="Critical")], "records", "ara"),
        ("Completed with Errors", [error(1, "C")], "records", "aar"),
        ("Completed", [error(1, "elsewhere")], "records", "raa"),
        ("Completed", [error(identifier="B")], "other", "ara"),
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
    ("said", "flag"),
    [("<Validate_Only>1</Validate_Only>", True), ("<Validate_Only>0</Validate_Only>", False), ("", None)],
)
def test_an_import_that_denies_being_a_validation_differs_from_one_that_does_not_say(read, said, flag):
    with Server(process("Completed", f"<Has_Messages>0</Has_Messages>{said}")) as server:
        assert read(server).validate_only is flag


def test_a_validation_run_accepts_nothing():
    judgement = judge_import(ImportResult("Completed", [error(1)], validate_only=True), "records", 2, None)
    assert (judgement.of(0), judgement.of(1)[0]) == (("rejected", "Bad email."), "not_sent")


JOURNAL = "<Accounting_Journal_Data><Journal_Entry_Line_Replacement_Data/></Accounting_Journal_Data>"


@pytest.mark.parametrize(
    ("attributes", "children", "count", "shape"),
    [
        ("", "<Applicant/><!-- note --><Applicant/>", 2, "records"),
        ("", "<Applicant/><Applicant/>", 1, "other"),
        ("", "<Settings/><Applicant/>", 2, "other"),
        ("", "<Site_Data><Address_Line_Data/></Site_Data>", 1, "records"),
        ("", JOURNAL, 1, "document"),
        ("", "<Business_Process_Parameters/>" + JOURNAL, 2, "document"),
        ('wd:Create_Journal_with_Errors="true"', JOURNAL, 1, "other"),
    ],
)
def test_line_numbers_are_trusted_only_with_one_child_for_each_record(attributes, children, count, shape):
    payload = f"<Import_Request {WD} {attributes}>{children}</Import_Request>"
    assert shape_of(payload.encode(), count) == shape_of(soap(payload).body.encode(), count) == shape
