from pathlib import Path

import openpyxl

WSDL = Path(__file__).parent.parent / "mapping/sites.wsdl"
PUT_SITE = ("--wsdl", WSDL, "--operation", "Put_Site")


def test_the_fields_are_listed_with_what_is_required_and_the_id_types(cli):
    lines = [" ".join(line.split()) for line in cli("describe", *PUT_SITE).stdout.splitlines()]
    assert {
        "string yes Site_Data/Site_Name",
        "date Site_Data/Opened",
        "reference (repeats) Site_Data/Tag_Reference (WID, Project_ID, Fund_ID)",
        "part (repeats) Site_Data/Email_Data",
        "string in its part Site_Data/Email_Data/Address",
    } <= set(lines)


def test_the_blank_workbook_once_filled_gives_requests_with_no_editing(cli, planned, tmp_path):
    assert cli("describe", *PUT_SITE, "--workbook", "sites.xlsx").returncode == 0
    book = openpyxl.load_workbook(tmp_path / "sites.xlsx")
    sheet = book["Put Site"]
    columns = {cell.value: cell.column for cell in sheet[5]}
    sheet.cell(4, columns["Tag"], "Fund_ID")
    first = {"Site ID": "S1", "Site Name*": "Yard", "Active": "Y", "Tag": "F1", "Row ID*": 1, "Address*": "a"}
    for number, row in enumerate([first, {"Row ID*": 2, "Address*": "b", "Public": "N"}], 6):
        for name, value in {"Spreadsheet Key*": 1, **row}.items():
            sheet.cell(number, columns[name], value)
    book.save(tmp_path / "sites.xlsx")

    assert cli("init", *PUT_SITE, "--data", "sites.xlsx", "load").stderr == ""
    assert planned() == [
        '<wd:Put_Site_Request wd:version="v44.0"><wd:Site_Data><wd:Site_ID>S1</wd:Site_ID>'
        "<wd:Site_Name>Yard</wd:Site_Name><wd:Active>true</wd:Active>"
        '<wd:Tag_Reference><wd:ID wd:type="Fund_ID">F1</wd:ID></wd:Tag_Reference>'
        "<wd:Email_Data><wd:Address>a</wd:Address></wd:Email_Data>"
        '<wd:Email_Data wd:Public="false"><wd:Address>b</wd:Address></wd:Email_Data>'
        "</wd:Site_Data></wd:Put_Site_Request>"
    ]


def test_a_workbook_is_never_overwritten(cli, write):
    mine = write("sites.xlsx", "mine")
    assert cli("describe", *PUT_SITE, "--workbook", "sites.xlsx").returncode == 2
    assert mine.read_text() == "mine"


def row_for_a_sheet_named_otherwise(cli, tmp_path, wsdl):
    book = openpyxl.Workbook()
    for name, row in {"Sites": ["Site Name", "Yard"], "Inbox": ["Where", "a@b.example"]}.items():
        sheet = book.create_sheet(name)
        sheet.append(["Site ID", row[0]])
        sheet.append(["S1", row[1]])
    book.save(tmp_path / "sites.xlsx")
    nesting = "--sheet", "Sites", "--nest-by", "Site ID", "--child-sheets", "Inbox"
    cli("init", "--wsdl", wsdl, "--operation", "Put_Site", "--data", "sites.xlsx", *nesting, "load")
    [row] = (row for row in (tmp_path / "load/mapping.csv").read_text().splitlines() if ",Inbox," in row)
    return row


def test_a_child_sheet_with_no_element_of_its_name_is_told_which_elements_repeat(cli, tmp_path):
    row = row_for_a_sheet_named_otherwise(cli, tmp_path, WSDL)
    assert row.startswith("?,Inbox,")
    assert row.endswith("It could be Site_Data/Email_Data.")


def test_the_only_child_sheet_goes_to_the_only_list_if_every_request_needs_that(cli, tmp_path):
    wsdl = tmp_path / "needed.wsdl"
    wsdl.write_text(WSDL.read_text().replace('"Email_Data" minOccurs="0"', '"Email_Data"'))
    assert row_for_a_sheet_named_otherwise(cli, tmp_path, wsdl).startswith("Site_Data/Email_Data,Inbox,")
