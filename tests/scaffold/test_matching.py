import csv
import io

import pytest
from click.testing import CliRunner

from orchestrate.cli.commands.init import init
from orchestrate.connectors import Wsdl
from orchestrate.data import open_files
from orchestrate.scaffold.draft import Draft

WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:x="http://www.w3.org/2001/XMLSchema"
  xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/" xmlns:t="urn:com.workday/bsvc"
  targetNamespace="urn:com.workday/bsvc">
<types><x:schema targetNamespace="urn:com.workday/bsvc" elementFormDefault="qualified">
  <x:complexType name="Paper"><x:sequence>
    <x:element name="Number" type="x:string" minOccurs="0"/>
    <x:element name="Expiration_Date" type="x:date" minOccurs="0"/>
  </x:sequence></x:complexType>
  <x:complexType name="Reference"><x:sequence>
    <x:element name="ID" maxOccurs="unbounded"><x:complexType><x:simpleContent><x:extension base="x:string">
      <x:attribute name="type" type="x:string" use="required"/>
    </x:extension></x:simpleContent></x:complexType></x:element>
  </x:sequence></x:complexType>
  <x:element name="Put_Contingent_Worker"><x:complexType><x:sequence>
    <x:element name="Contingent_Worker_ID" type="x:string"/>
    <x:element name="Heading" type="x:string" minOccurs="0">
      <x:annotation><x:documentation>The title of the job.</x:documentation></x:annotation>
    </x:element>
    <x:element name="Supplier_Name" type="x:string" minOccurs="0"/>
    <x:element name="Location" type="x:string" minOccurs="0"/>
    <x:element name="Hire_Date" type="x:date" minOccurs="0"/>
    <x:element name="Resignation_Date" type="x:date" minOccurs="0"/>
    <x:element name="Default_Hours" type="x:decimal" minOccurs="0"/>
    <x:element name="Scheduled_Hours" type="x:decimal" minOccurs="0"/>
    <x:element name="Deduction_Recipient" type="x:string" minOccurs="0"/>
    <x:element name="Not_Eligible_for_Rehire" type="x:boolean" minOccurs="0"/>
    <x:element name="Area_Code" type="x:string" minOccurs="0"/>
    <x:element name="Worker_Type" type="x:string" minOccurs="0"/>
    <x:element name="Contingent_Worker_Type" type="x:string" minOccurs="0"/>
    <x:element name="Journal_Number" type="x:string" minOccurs="0"/>
    <x:element name="Disability" minOccurs="0"><x:complexType><x:sequence>
      <x:element name="Disability_Name" type="x:string" minOccurs="0"/>
      <x:element name="Disability_Grade" type="x:string" minOccurs="0"/>
      <x:element name="Review_Date" type="x:date" minOccurs="0"/>
    </x:sequence></x:complexType></x:element>
    <x:element name="Union_Reference" type="t:Reference" minOccurs="0"/>
    <x:element name="Career" minOccurs="0" maxOccurs="unbounded"><x:complexType><x:sequence>
      <x:element name="Company" type="x:string" minOccurs="0"/>
    </x:sequence></x:complexType></x:element>
    <x:element name="Worker_Contract" minOccurs="0"><x:complexType><x:sequence>
      <x:element name="Contract_Status" type="x:string" minOccurs="0"/>
    </x:sequence></x:complexType></x:element>
    <x:element name="Worker_Account" minOccurs="0"><x:complexType><x:sequence>
      <x:element name="Bank_Account_Name" type="x:string" minOccurs="0"/>
    </x:sequence></x:complexType></x:element>
    <x:element name="Passport" type="t:Paper" minOccurs="0" maxOccurs="unbounded"/>
    <x:element name="Visa" type="t:Paper" minOccurs="0" maxOccurs="unbounded"/>
  </x:sequence></x:complexType></x:element>
</x:schema></types>
<message name="In"><part name="body" element="t:Put_Contingent_Worker"/></message>
<portType name="P"><operation name="Put"><input message="t:In"/></operation></portType>
<binding name="B" type="t:P"><soap:binding transport="http://schemas.xmlsoap.org/soap/http"/>
  <operation name="Put"><soap:operation/><input><soap:body use="literal"/></input></operation></binding>
<service name="S"><port name="S" binding="t:B"><soap:address location="http://127.0.0.1:9"/></port></service>
</definitions>"""
DAY = "2027-01-31"


@pytest.fixture
def places(write):
    def places(row):
        csv.writer(text := io.StringIO()).writerows([["id", *row], ["C1", *row.values()]])
        data = open_files(write("data.csv", text.getvalue()), None)
        draft = Draft(Wsdl(write("service.wsdl", WSDL), None), "Put", data, None)
        return {column.label: each.path for column, each in draft.table.uses if column.label != "id"}

    return places


@pytest.mark.parametrize(
    ("name", "value", "path"),
    [
        ("Date of Hire", DAY, "Hire_Date"),
        ("Hire Dt (YYYY-MM-DD)", DAY, "Hire_Date"),
        ("Resignation", DAY, "Resignation_Date"),
        ("Scheduled Weekly Hrs", "40", "Scheduled_Hours"),
        ("Sched Hrs", "40", "Scheduled_Hours"),
        ("Vendor Name", "Acme", "Supplier_Name"),
        ("Job Title", "Clerk", "Heading"),
        ("Union", "U1", "Union_Reference"),
        ("Career Company", "C1", "Career/Company"),
    ],
)
def test_a_column_in_other_words_finds_its_one_place(places, name, value, path):
    assert places({name: value}) == {name: path}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Old Location", "L1"),
        ("Eligible for Rehire", "Y"),
        ("Weekly Hours", "40"),
        ("Resignation", "voluntary"),
        ("Recipient", "a@example.com"),
        ("Expiration Date", DAY),
        ("Recipient", "R1"),
        ("Company", "C1"),
        ("Worker Status", "Active"),
        ("Area", "North"),
        ("Employment Type", "Regular"),
        ("Employee Type", "Regular"),
        ("JE ID", "J1"),
        ("Bank Name", "First Bank"),
        ("Union", "Y"),
        ("Union", "12.50"),
    ],
)
def test_a_column_that_may_mean_something_else_stays_open(places, name, value):
    assert places({name: value}) == {}


def test_two_columns_that_fit_a_place_equally_both_stay_open(places):
    assert places({"Site": "L1", "Work Location": "L2"}) == {}


@pytest.mark.parametrize(
    ("other", "surer", "path"),
    [("Union", "Union Code", "Union_Reference"), ("Location", "New Location", "Location")],
)
def test_a_name_gives_way_to_its_code_and_to_its_new_value(places, other, surer, path):
    assert places({other: "A", surer: "B"}) == {surer: path}


def test_the_columns_before_it_choose_between_fields_of_one_name(places):
    found = places({"Passport No": "P1", "Expiry Date": DAY, "Visa #": "V1", "Visa Expires": DAY})
    assert found["Expiry Date"] == "Passport/Expiration_Date"
    assert found["Visa Expires"] == "Visa/Expiration_Date"


def test_a_general_name_does_not_join_a_section_that_another_column_opened(places):
    found = places({"Disability Name": "D1", "Grade": "7", "Hire Date": DAY, "Review Date": DAY})
    assert found == {"Disability Name": "Disability/Disability_Name", "Hire Date": "Hire_Date"}


def test_init_asks_for_a_check_of_each_row_that_rests_on_less_than_a_name(write, tmp_path):
    data = write(
        "data.csv", f"Contingent Worker ID,hire_date,Union ID,Vendor Name,Job Title\nC1,{DAY},U,A,B\n"
    )
    given = ["--wsdl", write("service.wsdl", WSDL), "--operation", "Put", "--data", data]
    said = CliRunner().invoke(init, list(map(str, [tmp_path / "load", *given]))).output
    rows = csv.DictReader((tmp_path / "load/mapping.csv").read_text("utf-8-sig").splitlines())
    assert {row["Column"]: row["Notes"] for row in rows if row["Notes"]} == {
        "Vendor Name": "Check this: placed by a synonym or short form.",
        "Job Title": "Check this: placed by the field's description in the WSDL.",
    }
    assert "Check 2 rows of" in said
