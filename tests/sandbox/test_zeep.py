"""A stock zeep client, in strict mode, knowing only the WSDLs that the sandbox serves."""

from decimal import Decimal

import pytest
import zeep
from sandbox.messages import journal, line, post
from zeep.wsse.username import UsernameToken


def service(sandbox, name, password="demo"):
    return zeep.Client(
        f"{sandbox.url}/{name}/v45.0?wsdl", wsse=UsernameToken("demo@sandbox", password)
    ).service


def ref(kind, value):
    return {"ID": [{"_value_1": value, "type": kind}]}


def applicant(number, last_name="Okafor"):
    country = ref("ISO_3166-1_Alpha-2_Code", "CA")
    name = {"Country_Reference": country, "First_Name": "Mira", "Middle_Name": "J", "Last_Name": last_name}
    usage = {"Type_Data": [{"Type_Reference": ref("Communication_Usage_Type_ID", "HOME"), "Primary": True}]}
    contact = {
        "Address_Data": [{"Address_Line_Data": [{"_value_1": "1 Elm St", "Type": "ADDRESS_LINE_1"}]}],
        "Phone_Data": [{"Country_ISO_Code": "CAN", "Phone_Number": "5550100", "Usage_Data": [usage]}],
        "Email_Address_Data": [{"Email_Address": f"a{number}@example.com", "Usage_Data": [usage]}],
    }
    person = {"Name_Data": {"Legal_Name_Data": {"Name_Detail_Data": name}}, "Contact_Data": contact}
    return {"Applicant_Data": [{"Applicant_ID": f"A{number}", "Personal_Data": person}]}


def test_zeep_imports_polls_and_pages_through_the_messages(sandbox):
    batch = [applicant(number, "Okafor" if number % 2 else None) for number in range(1, 11)]
    receipt = service(sandbox, "Recruiting").Import_Applicant(Applicant=batch, version="v45.0")
    named = {"Import_Process_Reference": receipt.Import_Process_Reference}
    integrations = service(sandbox, "Integrations")

    process = integrations.Get_Import_Processes(named).Response_Data.Import_Process[0].Import_Process_Data
    pages = [integrations.Get_Import_Process_Messages(named, {"Page": page, "Count": 3}) for page in (1, 2)]

    assert process.Status_Reference.ID[0]._value_1 == "CompletedWithErrors"
    assert process.Has_Messages is True
    assert pages[0].Response_Results[0].Total_Pages == 2
    messages = [each for page in pages for each in page.Response_Data[0].Import_Process_Message]
    assert [each.Import_Process_Message_Data.Line_Number for each in messages] == [2, 4, 6, 8, 10]
    assert [stored.id for stored in sandbox.applicants] == ["A1", "A3", "A5", "A7", "A9"]


@pytest.mark.parametrize("name", ["Recruiting", "Staffing"])
def test_applicants_come_back_by_page_or_by_reference(sandbox, name):
    recruiting = service(sandbox, name)
    recruiting.Import_Applicant(Applicant=[applicant(number) for number in range(5)])

    def ids(**request):
        found = recruiting.Get_Applicants(**request).Response_Data.Applicant
        return [each.Applicant_Data.Applicant_ID for each in found]

    def named(*values):
        return {"Applicant_Reference": [ref("Applicant_ID", value) for value in values]}

    assert ids(Response_Filter={"Page": 2, "Count": 3}) == ["A3", "A4"]
    assert ids(Request_References=named("A4", "A0")) == ["A4", "A0"]
    assert ids(Request_Criteria={"Email_Address": "a2@example.com"}) == ["A2"]
    with pytest.raises(zeep.exceptions.Fault, match="'A9' is not a valid ID") as caught:
        ids(Request_References=named("A1", "A9"))
    assert caught.value.code == "SOAP-ENV:Client.validationError"


def test_a_journal_comes_back_by_its_id(sandbox):
    for name, amount in ("J1", "5"), ("J2", "10.50"):
        post(
            sandbox, "Financial_Management", journal(name, line("1", debit=amount), line("2", credit=amount))
        )
    named = {"JournalEntryReference": [ref("Accounting_Journal_ID", "J2")]}

    [entry] = service(sandbox, "Financial_Management").Get_Journals(named).Response_Data[0].Journal_Entry

    assert entry.Journal_Entry_Data[0].Total_Ledger_Debits == Decimal("10.50")


def test_workers_come_a_hundred_to_a_page(sandbox):
    human_resources = service(sandbox, "Human_Resources")
    pages = [human_resources.Get_Workers(Response_Filter={"Page": page}) for page in (1, 2, 3, 4)]

    assert [page.Response_Results.Page_Results for page in pages] == [100, 100, 50, 0]
    assert (
        len({each.Worker_Data.Worker_ID for page in pages[:3] for each in page.Response_Data.Worker}) == 250
    )


def test_a_response_group_chooses_the_sections_of_a_worker(sandbox):
    reply = service(sandbox, "Human_Resources").Get_Workers(
        Request_References={"Worker_Reference": [ref("Employee_ID", "21002")]},
        Response_Group={"Include_Employment_Information": True, "Include_Qualifications": True},
    )

    [worker] = reply.Response_Data.Worker
    assert worker.Worker_Data.Personal_Data is None
    assert str(worker.Worker_Data.Employment_Data.Worker_Status_Data.Hire_Date) == "2015-02-11"


def test_a_wrong_password_is_an_authentication_fault(sandbox):
    with pytest.raises(zeep.exceptions.Fault) as caught:
        service(sandbox, "Recruiting", password="wrong").Import_Applicant(Applicant=[applicant(1)])

    assert (caught.value.code, caught.value.detail) == ("SOAP-ENV:Client.authenticationError", None)
    assert [request.status for request in sandbox.requests] == [200, 500]
    assert sandbox.applicants == []
