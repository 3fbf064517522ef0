from pathlib import Path

import pytest


def test_a_list_is_folded_in_schema_order_across_namespaces_and_base_types(init, planned, tmp_path):
    rows = "billing city,name,tier,id,active\nBonn,Acme,2,C1,TRUE\n,Bolt,,C2,\n"
    done = init("AddCustomers", rows)
    assert "add `results`" in done.stderr
    assert "default: 200" in (tmp_path / "load/flow.yaml").read_text()
    assert planned("Region=EU") == [
        "<ns1:AddCustomers><Region>EU</Region>"
        '<Customer ns2:tier="2"><ns2:Id>C1</ns2:Id><Name>Acme</Name><Active>true</Active>'
        "<Billing><ns2:City>Bonn</ns2:City></Billing></Customer>"
        "<Customer><ns2:Id>C2</ns2:Id><Name>Bolt</Name></Customer></ns1:AddCustomers>"
    ]


def test_an_operation_that_takes_one_record_gets_a_request_for_each(init, planned):
    init("AddCustomer", "id,name,email,phone\nC1,Acme,a@example.com,\nC2,Bolt,,555\n")
    assert planned() == [
        "<ns1:AddCustomer><ns2:Id>C1</ns2:Id><Name>Acme</Name><Email>a@example.com</Email></ns1:AddCustomer>",
        "<ns1:AddCustomer><ns2:Id>C2</ns2:Id><Name>Bolt</Name><Phone>555</Phone></ns1:AddCustomer>",
    ]


def test_lines_are_grouped_and_a_recursive_choice_takes_the_branch_that_ends(init, planned):
    init("PlaceOrder", "order number,buyer,sku,qty\n7,Acme,A,1\n7,Acme,B,2\n")
    assert planned() == [
        "<ns1:PlaceOrder><OrderNumber>7</OrderNumber><Buyer>Acme</Buyer>"
        "<Line><Sku>A</Sku><Quantity>1</Quantity></Line><Line><Sku>B</Sku><Quantity>2</Quantity></Line>"
        "<Ship><Always>true</Always></Ship></ns1:PlaceOrder>"
    ]


def test_each_column_with_no_sure_place_is_an_open_row_with_its_candidates(init, answer):
    init("AddCustomer", "id,name,email,phone,city,shoe\nC1,Acme,a@example.com,555,Bonn,9\n")
    assert answer() == {
        "phone": '"email" has taken Phone or its alternative.',
        "city": "It could be Billing/City or Shipping/City.",
        "shoe": "Nothing in the request has such a name.",
    }


def test_a_flow_always_has_a_key(init, tmp_path):
    done = init("AddCustomers", "name,active\nAcme,Y\nAcme,Y\n")
    assert (done.returncode, (tmp_path / "load").exists()) == (2, False)
    assert "name some with --key" in done.stderr

    done = init("AddCustomers", "name,email,active\nAcme,a,Y\nAcme,b,Y\n")
    assert 'its key is "name" and "email"' in done.stderr
    assert 'key: s"${item.name}/${item.email}"' in (tmp_path / "load/flow.yaml").read_text()


def test_the_key_can_be_named(init, tmp_path):
    init("AddCustomer", "id,name\nC1,Acme\n", "--key", "Name")
    assert "key: item.name\n" in (tmp_path / "load/flow.yaml").read_text()


def test_a_date_that_reads_two_ways_is_not_guessed(init, cli):
    done = init("AddCustomer", "id,name,joined\nC1,Acme,01/02/2027\n")
    assert 'ends in .toDate("d/M/yyyy") or .toDate("M/d/yyyy")' in done.stderr
    assert cli("plan", "load/flow.yaml", "--sandbox").returncode == 2


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        (
            "d.json",
            '{"a": [1], "b": [{"id": 1, "name": "A", "email": null}, {"id": 2, "name": "B", "email": "e"}]}',
            ["--items", "$.b[*]"],
        ),
        ("d.xml", '<r><c id="1"><name>A</name></c><c id="2"><name>B</name><email>e</email></c></r>', []),
        ("my: #1.dat", "Export\nid|name|email\n1|A|\n2|B|e\n", ["--format=csv", "--separator=|", "--skip=1"]),
    ],
    ids=["json", "xml", "options"],
)
def test_the_flow_reads_its_source_as_init_did(init, planned, name, data, options):
    init("AddCustomer", data, *options, name=name)
    assert planned() == [
        "<ns1:AddCustomer><ns2:Id>1</ns2:Id><Name>A</Name></ns1:AddCustomer>",
        "<ns1:AddCustomer><ns2:Id>2</ns2:Id><Name>B</Name><Email>e</Email></ns1:AddCustomer>",
    ]


def test_a_schema_in_a_file_of_its_own_is_followed(cli, write, planned):
    wsdl = Path(__file__).parent.parent / "connectors/orders.wsdl"
    write("d.csv", "name,price\nbolt,1\nnut,2\n")
    cli("init", "--wsdl", wsdl, "--operation", "PlaceOrder", "--data", "d.csv", "load")
    [request] = planned()
    assert request.count("<ns1:Line>") == 2


@pytest.mark.parametrize(
    ("operation", "rows", "said"),
    [
        ("Ping", "name\nA\n", "does not take one document/literal element"),
        ("AddCustomer", "id,name\n", "holds no records"),
        ("AddCustomer", "foo,bar\n1,2\n", "none of its fields (foo, bar) has a place in AddCustomer"),
    ],
)
def test_what_cannot_become_a_flow_is_refused_with_the_cause(init, tmp_path, operation, rows, said):
    done = init(operation, rows)
    assert done.returncode == 2
    assert said in done.stderr
    assert not (tmp_path / "load").exists()
