"""Requests written as text, and a bare client for them."""

import requests
from lxml import etree

NAMESPACES = {"wd": "urn:com.workday/bsvc"}
USAGE = (
    '<wd:Usage_Data wd:Public="0"><wd:Type_Data wd:Primary="1"><wd:Type_Reference>'
    '<wd:ID wd:type="Communication_Usage_Type_ID">HOME</wd:ID>'
    "</wd:Type_Reference></wd:Type_Data></wd:Usage_Data>"
)


def tag(name, *content):
    return f"<wd:{name}>{''.join(content)}</wd:{name}>" if any(content) else ""


def ref(name, kind, value):
    return tag(name, f'<wd:ID wd:type="{kind}">{value}</wd:ID>')


def request(operation, *content):
    start = f'<wd:{operation}_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0">'
    return f"{start}{''.join(content)}</wd:{operation}_Request>"


def email(address, usage=USAGE):
    return tag("Email_Address_Data", tag("Email_Address", address), usage)


def applicant(given_id, last_name="Okafor", country="CA", contact=None, updates=""):
    code = ref("Country_Reference", f"ISO_3166-1_Alpha-{len(country)}_Code", country)
    name = tag("Name_Detail_Data", code, tag("First_Name", "Mira"), tag("Last_Name", last_name))
    contact = email("mira@example.com") if contact is None else contact
    person = tag(
        "Personal_Data", tag("Name_Data", tag("Legal_Name_Data", name)), tag("Contact_Data", contact)
    )
    named = updates and ref("Applicant_Reference", "Applicant_ID", updates)
    return tag("Applicant", named, tag("Applicant_Data", tag("Applicant_ID", given_id), person))


def line(order, debit="", credit=""):
    return tag(
        "Journal_Entry_Line_Replacement_Data",
        tag("Line_Order", order),
        '<wd:Ledger_Account_Reference><wd:ID wd:type="Ledger_Account_ID" wd:parent_type="Account_Set_ID"',
        ' wd:parent_id="Main">6100</wd:ID></wd:Ledger_Account_Reference>',
        tag("Debit_Amount", debit),
        tag("Credit_Amount", credit),
        ref("Worktags_Reference", "Cost_Center_Reference_ID", "CC-1"),
    )


def journal(given_id, *lines, control_total=""):
    data = tag(
        "Accounting_Journal_Data",
        tag("Accounting_Journal_ID", given_id),
        ref("Company_Reference", "Company_Reference_ID", "ACME"),
        ref("Currency_Reference", "Currency_ID", "USD"),
        ref("Ledger_Type_Reference", "Ledger_Type_ID", "Actuals"),
        tag("Accounting_Date", "2026-03-31"),
        ref("Journal_Source_Reference", "Journal_Source_ID", "Payroll"),
        tag("Control_Total_Amount", control_total),
        *lines,
    )
    return request("Import_Accounting_Journal", data)


def envelope(body):
    return f'<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{body}</e:Body></e:Envelope>'


def post(sandbox, service, body, **options):
    options = {"auth": (sandbox.username, sandbox.password), "timeout": 20} | options
    return requests.post(f"{sandbox.url}/{service}/v45.0", envelope(body).encode(), **options)


def texts(reply, path):
    return [element.text for element in etree.fromstring(reply.content).iterfind(f".//{path}", NAMESPACES)]


def send_applicants(sandbox, *applicants, **options):
    return post(sandbox, "Recruiting", request("Import_Applicant", *applicants), **options)


def result(sandbox, receipt):
    """An import's status, and its messages as (line, identifier, summary)."""
    process = ref("Import_Process_Reference", "WID", texts(receipt, "wd:ID")[0])
    status = post(
        sandbox, "Integrations", request("Get_Import_Processes", tag("Request_References", process))
    )
    said = post(
        sandbox, "Integrations", request("Get_Import_Process_Messages", tag("Request_Criteria", process))
    )
    fields = ("wd:Line_Number", "wd:Line_Identifier", "wd:Message_Summary")
    messages = etree.fromstring(said.content).iterfind(".//wd:Import_Process_Message_Data", NAMESPACES)
    rows = [tuple(message.findtext(field, None, NAMESPACES) for field in fields) for message in messages]
    return texts(status, "wd:Status_Reference/wd:ID")[0], rows
