import io
import pickle
import re
from pathlib import Path

import pytest
from lxml import etree

from orchestrate import load
from orchestrate.data.tables.writing import write_sheets
from orchestrate.errors import FlowError

WSDL = Path(__file__).with_name("sites.wsdl")
HEADINGS = "Path,For each,Column,Constant,Expression,ID type,Value map,Notes"
NAME = "Site/Site_Data/Site_Name,,Name"
FLOW = """
name: sites
inputs: {{source: {{type: file, default: {source}}}, who: {{default: HR}}}}
environments: {{test: {{inputs: {{who: T}}}}, prod: {{inputs: {{who: P}}}}}}
steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    mapping: {{table: mapping.csv, wsdl: {wsdl}, operation: {operation}{mapping}}}
    {loop}
    steps:
      - soap: Post
        url: http://127.0.0.1:9/sites
        wsdl: {wsdl}
        body: batch
"""


@pytest.fixture
def flow(write):
    def flow(rows, data="Name\nA\n", operation="Import_Site", loop="", maps=None, source="data.csv"):
        write("mapping.csv", "\n".join([HEADINGS, *(row + "," * (7 - row.count(",")) for row in rows)]))
        write(source, data)
        mapping = ", value_maps: maps.csv" if maps and write("maps.csv", maps) else ""
        text = FLOW.format(wsdl=WSDL, operation=operation, loop=loop, mapping=mapping, source=source)
        return write("flow.yaml", text)

    return flow


@pytest.fixture
def planned(tmp_path):
    """The requests of a plan, less the prefix and the root's attributes; or else its errors."""

    def planned(path, **options):
        out = tmp_path / f"requests{len(list(tmp_path.iterdir()))}"
        planned.result = result = load(path).plan(out=out, **options)
        if result.errors:
            return "\n".join(error.message for error in result.errors).replace(f"{tmp_path}/", "")
        texts = [etree.tostring(etree.parse(file), encoding="unicode") for file in sorted(out.rglob("*.xml"))]
        return [re.sub(r"^<[^>]*>|</[^>]*>$|wd:", "", text) for text in texts]

    return planned


def mistakes(path):
    with pytest.raises(FlowError) as raised:
        load(path)
    return [problem.message.replace(f"{path.parent}/", "") for problem in raised.value.problems]


def test_a_request_is_in_schema_order_whatever_the_order_of_the_rows(flow, planned):
    rows = [
        "Site/Site_Data/Opened,,Since",
        "Site/Site_Data/Kind_Reference,,Kind",
        "Site/Site_Data/Active,,Open",
        "Site/Site_Data/Area,,Area",
        NAME,
        "Site/Site_Data/Site_ID,,,,inputs.who + item.Kind",
    ]
    data = 'Name,Kind,Since,Open,Area\nR&D <1>,K,13/02/2027,Y,"1,200"\nB,L,01/02/2027,n,"3,400.50"\n'
    [request] = planned(flow(rows, data))
    assert request.startswith(
        "<Site><Site_Data><Site_ID>HRK</Site_ID><Site_Name>R&amp;D &lt;1&gt;</Site_Name><Active>true</Active>"
        "<Opened>2027-02-13</Opened><Area>1200</Area>"
        '<Kind_Reference><ID type="Kind_ID">K</ID></Kind_Reference>'
    )
    assert "<Active>false</Active><Opened>2027-02-01</Opened><Area>3400.50</Area>" in request


def test_an_optional_part_whose_cells_are_blank_is_left_out_with_its_constants(flow, planned):
    rows = [
        NAME,
        "Site/Site_Data/Email_Data/Address,,Email",
        "Site/Site_Data/Email_Data/@Public,,,FALSE",
        "Site/Site_Data/Email_Data/Label,,Name",
        "Site/Site_Data/Active,,,Y",
    ]
    assert planned(flow(rows, "Name,Email\nA,a@x\nB, \n")) == [
        '<Site><Site_Data><Site_Name>A</Site_Name><Active>true</Active><Email_Data Public="false">'
        "<Address>a@x</Address><Label>A</Label></Email_Data></Site_Data></Site>"
        "<Site><Site_Data><Site_Name>B</Site_Name><Active>true</Active></Site_Data></Site>"
    ]


def test_empty_clears_a_text_and_a_reference_but_not_a_date(flow, planned):
    rows = [NAME, "Site/Site_Data/Kind_Reference,,Kind", "Site/Site_Data/Opened,,Since"]
    assert planned(flow(rows, "Name,Kind,Since\n{empty},{empty},\n")) == [
        "<Site><Site_Data><Site_Name/><Kind_Reference/></Site_Data></Site>"
    ]
    assert "a date has no empty form" in planned(flow(rows, "Name,Kind,Since\nA,,{empty}\n"))


def test_a_part_repeats_for_its_rows_and_a_number_adds_an_occurrence(flow, planned):
    rows = [
        NAME,
        "Site/Site_Data/Email_Data,emails",
        "Site/Site_Data/Email_Data/Address,,to",
        "Site/Site_Data/Email_Data/Label,,,,item.Name + part.n",
        "Site/Site_Data/Tag_Reference[2],,fund,,,Fund_ID",
        "Site/Site_Data/Tag_Reference,,,P1,,Project_ID",
    ]
    data = '[{"Name":"A","fund":"F","emails":[{"to":"a","n":"x"},{"to":"b","n":"y"}]},{"Name":"B"}]'
    project = '<Tag_Reference><ID type="Project_ID">P1</ID></Tag_Reference>'
    assert planned(flow(rows, data, source="data.json")) == [
        f'<Site><Site_Data><Site_Name>A</Site_Name>{project}<Tag_Reference><ID type="Fund_ID">F</ID>'
        "</Tag_Reference><Email_Data><Address>a</Address><Label>Ax</Label></Email_Data>"
        "<Email_Data><Address>b</Address><Label>Ay</Label></Email_Data></Site_Data></Site>"
        f"<Site><Site_Data><Site_Name>B</Site_Name>{project}</Site_Data></Site>"
    ]


def test_an_operation_for_one_record_gets_a_request_for_each(flow, planned):
    path = flow(["Site_Data/Site_Name,,Name", "Add_Only,,,Y"], "Name\nA\nB\n", "Put_Site")
    assert planned(path) == [f"<Site_Data><Site_Name>{name}</Site_Name></Site_Data>" for name in "AB"]
    assert (
        "each record is a whole request"
        in mistakes(flow(["Site_Data/Site_Name,,Name"], operation="Put_Site", loop="size: 5"))[0]
    )


LINES = ["Site_Data/Site_Name,,Name", "Site_Data/Email_Data,item", "Site_Data/Email_Data/Address,,Email"]


def test_a_groups_header_may_be_given_once_but_must_not_differ(flow, planned):
    options = {"operation": "Put_Site", "loop": "group_by: item.Key"}
    assert planned(flow([*LINES, "-,,Key"], "Key,Name,Email\n1,A,a\n1,,b\n", **options)) == [
        "<Site_Data><Site_Name>A</Site_Name><Email_Data><Address>a</Address></Email_Data>"
        "<Email_Data><Address>b</Address></Email_Data></Site_Data>"
    ]
    said = planned(flow(LINES, "Key,Name,Email\n1,A,a\n1,B,b\n", **options))
    assert 'column "Name" differs between lines 2 and 3' in said


def test_rows_that_only_share_a_batch_never_borrow_a_header_cell(flow, planned):
    assert "differs between lines" in planned(flow(LINES, "Name,Email\nA,a\n,b\n", "Put_Site", "size: 2"))


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("Site/Site_Data/Activ,,X", 'cell A3: Site_Data has no "Activ". Did you mean "Active"?'),
        ("Email_Data/Address,,X", "cell A3: Import_Site_Request has no"),
        (
            "Site/Site_Data/Kind_Reference,,X,,,Kind_Id",
            'cell F3: Kind_Reference takes no ID of the type "Kind_Id"',
        ),
        (
            "Site/Site_Data/Tag_Reference,,X",
            "cell F3: give the kind of ID that Tag_Reference is. It takes: WID",
        ),
        ("Site/Site_Data/Active,,X,,,Kind_ID", "cell F3: Active is no reference"),
        ("Site/Site_Data/Active,,,maybe", 'cell D3: "maybe" is neither yes nor no'),
        ("Site/Site_Data/Active,,X,Y", "cell D3: the row has a column too"),
        ("Site/Site_Data/Active[2],,X", "cell A3: Active cannot occur 2 times"),
        ("Site/Site_Data/Active,rows,X", "cell B3: Active does not repeat"),
        ("Site/Site_Data/Active,,,,item.", "cell E3: "),
        ("Site/Site_Data/Active,,,,inputs.whom", 'cell E3: there is no input "whom"'),
        ("Site/Site_Data/Active,,X,,,,flags", "cell G3: the flow names no value maps"),
        ("Site/Site_Data/Email_Data,,X", "cell A3: Email_Data holds no value of its own"),
        ("Site/Site_Data/Email_Data/Label,,X", "cell A3: this needs Site/Site_Data/Email_Data/Address too"),
        (NAME, "cell A3: an earlier row has this path"),
        (",,X", 'cell A3: this row is open. Give the column "X" a path'),
        ("Site/Site_Data/Active", "cell C3: this row is open"),
        ("Site/Site_Data/Active,,,?", "cell D3: this row is open"),
        ("Site/Site_Data/Tag_Reference,,X,,,?", "cell F3: this row is open"),
    ],
)
def test_a_mistake_in_the_table_is_one_problem_that_names_its_cell(flow, row, said):
    [problem] = mistakes(flow([NAME, row]))
    assert f"mapping.csv, {said}" in problem


def test_a_misspelt_heading_is_not_ignored(flow, write):
    path = flow([NAME])
    write("mapping.csv", f"Path,For each,Column,Value maps\n{NAME},m\n")
    assert 'cell D1: the column "Value maps" would be ignored' in mistakes(path)[0]


def test_every_column_that_the_sheet_lacks_names_its_cell_even_where_invalid_records_are_skipped(
    flow, planned
):
    rows = [NAME, "Site/Site_Data/Active,,Actve", "Site/Site_Data/Area,,Size"]
    first, second = planned(flow(rows, "Name,Active\nA,Y\n", loop="skip_invalid: true")).splitlines()
    assert 'mapping.csv, cell C3: in the source, there is no column "Actve". Did you mean "Active"?' in first
    assert "cell C4" in second


@pytest.mark.parametrize("loop", ["", "stream: true", "skip_invalid: true"])
def test_a_filled_cell_that_no_row_names_stops_the_run_unless_it_is_marked_as_not_sent(flow, planned, loop):
    said = planned(flow([NAME, "-,,Old"], "Name,Old,New,Blank\nA,1,,\nB,1,2,\n", loop=loop))
    assert 'has these filled columns: "New" (1 cell). Give each' in said
    assert len(planned(flow([NAME, "-,,Old", "-,,New"], "Name,Old,New,Blank\nA,1,2,\n", loop=loop))) == 1


SPARSE = {
    "data.json": '[{"Name": "A"}, {"Name": "B", "Active": true}]',
    "data.xml": "<all><site><Name>A</Name></site><site><Name>B</Name><Active>Y</Active></site></all>",
}


@pytest.mark.parametrize("loop", ["", "skip_invalid: true"])
@pytest.mark.parametrize("source", SPARSE)
def test_a_field_that_no_record_has_stops_the_run_unless_it_is_read_as_optional(flow, planned, source, loop):
    def outcome(cells):
        return planned(
            flow([NAME, f"Site/Site_Data/Active,,{cells}"], SPARSE[source], loop=loop, source=source)
        )

    said = outcome("Actve")
    assert 'mapping.csv, cell C3: no record has "Actve"' in said
    [request] = outcome(",," + said.rpartition("expression ")[2].rstrip("."))
    assert "Active" not in request
    assert outcome("Active")[0].count("<Active>true") == 1


def test_rejects_reload_though_none_of_them_has_an_optional_field(flow, planned, tmp_path):
    data = '[{"Name": "", "Area": 1}, {"Name": "B", "Area": 2, "Active": true}]'
    rows = [NAME, "Site/Site_Data/Area,,Area", "Site/Site_Data/Active,,Active"]
    path = flow(rows, data, loop="skip_invalid: true", source="data.json")
    assert "<Area>1</Area>" in reloaded(path, planned, tmp_path)


def test_check_finds_a_column_that_the_flows_own_file_lacks(flow, cli, tmp_path):
    path = flow([NAME, "Site/Site_Data/Active,,Actve"], "Name,Active\nA,Y\n")
    done = cli("check", path)
    assert done.returncode == 2
    assert 'cell C3: in the source, there is no column "Actve". Did you mean "Active"?' in done.stderr
    (tmp_path / "data.csv").unlink()
    assert cli("check", path).returncode == 0


REFUSED = [NAME, "Site/Site_Data/Opened,,Since", "Site/Site_Data/Area,,Area"]


def reloaded(path, planned, tmp_path, *sources):
    """The request for the rejects of a run, once their blank name is filled in by the mapping."""
    only_cuts = path.with_name("cut.yaml")
    only_cuts.write_text(path.read_text().partition("    steps:\n      - soap")[0])
    [rejects] = load(only_cuts).run({"source": list(sources)} if sources else {}).reject_files
    table = tmp_path / "mapping.csv"
    table.write_text(table.read_text().replace(",,Name,,", ",,,B,") + "\n-,,Name,,,,,")
    [request] = planned(path, inputs={"source": rejects})
    return request


def workbook(*rows):
    write_sheets(file := io.BytesIO(), {"Sites": [["Name", "Since", "Area"], *rows]})
    return file.getvalue()


@pytest.mark.parametrize("loop", ["skip_invalid: true", "skip_invalid: true\n    stream: true"])
@pytest.mark.parametrize(
    ("source", "data"),
    [
        ("data.csv", "Name;Since;Area\nA;13/02/2027;2,5\n;01/02/2027;1,125\n"),
        ("data.csv", "Name;Since;Area\nA;02/13/2027;2.5\n;02/01/2027;1.125\n"),
        ("data.xlsx", workbook(["A", "13.02.2027", "2,5"], ["", "01.02.2027", "1,125"])),
        ("data.xlsx", workbook(["A", "13/02/2027", 2], ["", "01/02/2027", 1.125])),
    ],
    ids=["commas", "points", "texts", "numbers"],
)
def test_rejects_reload_with_the_dates_and_numbers_that_they_had(flow, planned, tmp_path, source, data, loop):
    request = reloaded(flow(REFUSED, data, loop=loop, source=source), planned, tmp_path)
    assert "<Opened>2027-02-01</Opened>" in request
    assert "<Area>1.125</Area>" in request


def test_a_number_in_the_rejects_of_many_workbooks_stays_a_number(flow, planned, write, tmp_path):
    first, second = (write(f"{name}1.xlsx", workbook([name, "2027-01-01", 1.125])) for name in ("A", ""))
    path = flow(REFUSED, loop="skip_invalid: true")
    assert "<Area>1.125</Area>" in reloaded(path, planned, tmp_path, first, second)


def test_a_corrected_reject_cannot_turn_the_other_dates_around(flow, planned):
    note = "[since is read with the day first]"
    rows = (
        f"orchestrate_line,orchestrate_reason,Name,Since,Area\n2,x {note},A,01/02/2027,\n3,x,B,02/13/2027,\n"
    )
    assert "mixes day first and month first" in planned(flow(REFUSED, rows))


def test_a_required_cell_that_is_blank_makes_its_record_invalid(flow, planned):
    said = planned(flow([NAME, "Site/Site_Data/Area,,Area"], "Name,Area\nA,1\n,2\n"))
    assert 'line 3): mapping: column "Name" is blank, but the request needs Site_Name' in said


MAPS = "Map,From,To,Environment\nkinds,shop,K_1,\nkinds,shop,K_9,prod\nkinds,yard,K_2,\n"
MAPPED = [NAME, "Site/Site_Data/Kind_Reference,,Kind,,,,kinds"]


@pytest.mark.parametrize(("env", "ids"), [("test", ["K_1", "K_2"]), ("prod", ["K_9", "K_2"])])
def test_an_environments_row_of_a_value_map_replaces_the_one_for_all(flow, planned, env, ids):
    [request] = planned(flow(MAPPED, "Name,Kind\nA,shop\nB, yard\nC,\n", maps=MAPS), env=env)
    assert re.findall(r'"Kind_ID">(\w+)', request) == ids


@pytest.mark.parametrize("loop", ["", "stream: true", "skip_invalid: true"])
def test_all_unmapped_values_are_reported_at_once_with_their_column_and_count(flow, planned, loop):
    rows = [*MAPPED, "Site/Site_Data/Site_ID,,Kind2,,,,kinds"]
    said = planned(flow(rows, "Name,Kind,Kind2\nA,barn,hut\nB,mill,\nC,mill,shop\n", maps=MAPS, loop=loop))
    assert 'column "Kind2" has 1 value that the map "kinds" lacks: "hut" (1 row)' in said
    assert loop.startswith("stream") or '"kinds" lacks: "mill" (2 rows), "barn" (1 row).' in said


def test_a_value_map_that_contradicts_itself_or_names_no_environment_is_refused(flow, planned):
    assert "maps.csv, cell C5: row 2 maps" in mistakes(flow(MAPPED, maps=MAPS + "kinds,shop,K_3,\n"))[0]
    said = planned(flow(MAPPED, "Name,Kind\nA,shop\n", maps=MAPS.replace("prod", "prd")), env="prod")
    assert 'cell D3: there is no environment "prd"' in said


def test_the_table_and_the_value_maps_may_be_sheets(flow, planned, tmp_path):
    path = flow([], "Name,Kind\nA,7\n")
    sheets = {
        "Fields": [HEADINGS.split(","), *(row.split(",") for row in MAPPED)],
        "Maps": [["Map", "From", "To"], ["kinds", 7, "K_7"]],
    }
    with (tmp_path / "m.xlsx").open("wb") as file:
        write_sheets(file, sheets)
    options = "m.xlsx, sheet: Fields, value_maps: m.xlsx, value_maps_sheet: Maps"
    path.write_text(path.read_text().replace("mapping.csv", options))
    assert ">K_7<" in planned(path)[0]


def test_a_mapped_loop_can_go_to_a_worker(flow):
    [loop] = load(flow(LINES, operation="Put_Site")).steps
    assert (
        pickle.loads(pickle.dumps(loop.fold.header)).skeleton("xml") == loop.fold.header.skeleton("xml") != ""
    )


def test_a_reference_knows_its_column(flow):
    [loop] = load(flow([NAME, "Site/Site_Data/Tag_Reference,,Fund,,,Fund_ID"])).steps
    [source] = loop.mapping.sources_of(("Site", "Site_Data", "Tag_Reference"), "Fund_ID")
    assert str(source) == 'column "Fund"'


@pytest.mark.parametrize(
    ("other", "areas"), [("7,25", ["1200", "7.25"]), ("7.25", ["1.200", "7.25"]), ("7", "is ambiguous")]
)
@pytest.mark.parametrize("cells", ["Area,", ",,part.Area.toNumber()"])
def test_a_nested_row_is_read_as_its_whole_column_shows(flow, planned, cells, other, areas):
    rows = ["Site,rows", NAME, f"Site/Site_Data/Area,,{cells}", "Site/Site_Data/Opened,,Since"]
    path = flow(rows, f"Name;Area;Since\nA;1.200;03/04/2027\nB;{other};25/12/2027\n", loop="size: 1")
    path.write_text(path.read_text().replace("type: file,", "type: file, read: {nest_by: Name},"))
    sent = "".join(planned(path))
    assert areas in sent if isinstance(areas, str) else re.findall("<Area>(.*?)<", sent) == areas
    assert isinstance(areas, str) or "<Opened>2027-04-03<" in sent
