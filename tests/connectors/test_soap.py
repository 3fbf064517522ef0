"""WSDLs, envelopes and Workday's addresses."""

import shutil
import subprocess
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import pytest
from lxml import etree
from servers import SOAP_11, Server, soap

from orchestrate import Document, Soap
from orchestrate.connectors import Client, Connection, Request, Verdict
from orchestrate.connectors.workday.conventions import gateway_url, is_read, is_validate_only
from orchestrate.connectors.wsdls import load_wsdl
from orchestrate.errors import FlowError, InputError, StepError
from orchestrate.expressions import Scope

HERE = Path(__file__).parent
TENANT = "https://h.example/ccx/service/acme"
WORKDAY = Connection(TENANT)


def soap_request(connection, payload, wsdl=None, soap_header=None, **options):
    """The request that a soap step makes of a payload."""
    location = wsdl and Path(wsdl.name)
    header = soap_header and soap_header.decode()
    step = Soap("Send", body=lambda: Document(payload, "xml"), wsdl=location, soap_header=header, **options)
    clients = SimpleNamespace(of=Client)
    context = SimpleNamespace(
        scope=Scope({}), connections={}, session=SimpleNamespace(clients=clients, clock=None)
    )
    return step.prepare(context, connection).request


def order(name="bolt", price="1.50"):
    line = f"<o:Line ><Name>{name}</Name><Price>{price}</Price></o:Line>"
    return f"<o:Order xmlns:o='urn:example:orders'>{line}</o:Order>".encode()


def workday(name, attributes=""):
    return f'<wd:{name}_Request xmlns:wd="urn:com.workday/bsvc" {attributes}/>'.encode()


def in_envelope(payload):
    return b'<s:Envelope xmlns:s="%b"><s:Header><h/></s:Header><s:Body>%b</s:Body></s:Envelope>' % (
        SOAP_11.encode(),
        payload,
    )


@pytest.fixture(scope="module")
def wsdl():
    return load_wsdl(HERE / "orders.wsdl")


@pytest.mark.parametrize(
    ("version", "content_type", "action"),
    [
        (None, "text/xml; charset=utf-8", '"urn:example:place"'),
        ("1.2", 'application/soap+xml; charset=utf-8; action="urn:example:place"', None),
    ],
)
def test_a_payload_is_posted_byte_for_byte_to_the_configured_url(wsdl, version, content_type, action):
    payload = order("<![CDATA[é]]>&#233;", "001.50")
    with Server(soap("<Placed>yes</Placed>")) as server:
        connection = Connection(f"{server.url}/shop")
        declared = b'\xef\xbb\xbf<?xml version="1.0"?>\n' + payload
        request = soap_request(connection, declared, wsdl=wsdl, soap_version=version, soap_header=b"<Trace/>")
        reply = Client(connection).attempt(request).reply
    (sent,) = server.requests
    assert (sent.path, sent.headers["Content-Type"], sent.headers["SOAPAction"]) == (
        "/shop",
        content_type,
        action,
    )
    assert b"<env:Header><Trace/></env:Header><env:Body>%b</env:Body>" % payload in sent.body
    assert (reply.payload.tree.tag, reply.payload.tree.text) == ("Placed", "yes")


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16"])
def test_a_payload_in_another_encoding_goes_as_utf_8(encoding):
    payload = f'<?xml version="1.0" encoding="{encoding}"?><a>é</a>'.encode(encoding)
    assert soap_request(WORKDAY, payload).body == "<a>é</a>".encode()


@pytest.mark.parametrize("wrap", [bytes, in_envelope])
def test_a_payload_is_checked_against_imported_schemas(wsdl, wrap):
    assert wsdl.check(wrap(order())) == []
    (problem,) = wsdl.check(wrap(order(price="cheap")))
    assert "'Price'" in problem
    assert "not well-formed" in wsdl.check(wrap(order("R&D")))[0]


def test_a_wsdl_and_its_imports_are_fetched_once_with_credentials_and_travel_whole():
    with Server(lambda request: (HERE / request.path[1:]).read_bytes()) as server:
        client = Client(Connection(server.url, token="abc"))
        wsdl = load_wsdl(f"{server.url}/orders.wsdl", client)
        assert load_wsdl(f"{server.url}/orders.wsdl", client) is wsdl
    assert [(r.path, r.headers["Authorization"]) for r in server.requests] == [
        ("/orders.wsdl", "Bearer abc"),
        ("/parts.xsd", "Bearer abc"),
    ]
    assert len(cloudpickle.loads(cloudpickle.dumps(wsdl)).check(order(price="cheap"))) == 1


def test_a_wsdl_from_a_server_cannot_read_local_files():
    text = (HERE / "orders.wsdl").read_text().replace("parts.xsd", (HERE / "parts.xsd").as_uri())
    with Server(text) as server, pytest.raises(FlowError, match="may not import the local file"):
        load_wsdl(server.url)


def test_a_wsdl_that_cannot_be_had_is_a_clear_error(tmp_path):
    (tmp_path / "page.wsdl").write_text("<html><p></html>")
    with pytest.raises(FlowError, match=r"page\.wsdl: this cannot be read as a WSDL"):
        load_wsdl(tmp_path / "page.wsdl")
    with pytest.raises(FlowError, match=r"none\.wsdl: the WSDL cannot be read"):
        load_wsdl(tmp_path / "none.wsdl")
    with Server(404) as server, pytest.raises(StepError, match="HTTP 404"):
        load_wsdl(server.url)


@pytest.mark.parametrize(
    ("payload", "operation", "message"),
    [
        (order(), "PlaceOrders", 'Did you mean "PlaceOrder"'),
        (b"<Ordr/>", None, 'Did you mean "Order"'),
        (b"<Order/>", None, "it must be {urn:example:orders}Order"),
        (b"<Other/>", "PlaceOrder", "the payload's root is Other"),
    ],
)
def test_a_wrong_operation_or_root_names_the_right_one(wsdl, payload, operation, message):
    with pytest.raises(FlowError, match=message):
        soap_request(WORKDAY, payload, wsdl=wsdl, operation=operation)


def test_a_payload_is_built_from_arguments(wsdl):
    lines = [{"Name": "R&D", "Price": Decimal("1.50")}, {"Name": "nut", "Price": "2.00"}]
    payload = wsdl.payload("PlaceOrder", {"Line": lines})
    assert list(etree.fromstring(payload).itertext()) == ["R&D", "1.50", "nut", "2.00"]
    assert wsdl.check(payload) == []
    with pytest.raises(InputError, match="'Lines'"):
        wsdl.payload("PlaceOrder", {"Lines": lines})


@pytest.mark.parametrize(
    ("base", "payload", "options", "path"),
    [
        ("", workday("Import_Applicant"), {}, "/Recruiting/v45.0"),
        ("/", workday("Put_Location", 'wd:version="v41.2"'), {"service": "HR"}, "/HR/v41.2"),
        ("", in_envelope(workday("Get_Workers")), {"version": "44"}, "/Human_Resources/v44.0"),
        ("/Staffing/v40.0", workday("Import_Applicant"), {}, "/Staffing/v40.0"),
        ("/Staffing/v40.0", workday("Import_Applicant"), {"service": "Recruiting"}, "/Recruiting/v40.0"),
        ("/Staffing/v40.0", workday("Put_X", 'wd:version="v41.2"'), {"service": "HR"}, "/HR/v41.2"),
    ],
)
def test_a_workday_address_is_tenant_service_and_version(base, payload, options, path):
    assert soap_request(Connection(TENANT + base), payload, **options).url == TENANT + path


def test_an_unfamiliar_workday_operation_needs_its_service():
    with pytest.raises(FlowError, match="service that takes Put_Location_Request"):
        soap_request(WORKDAY, workday("Put_Location"))


@pytest.mark.parametrize(
    ("path", "on_tenant"),
    [
        ("/soap/v45.0/Recruiting", "service/acme/Recruiting/v45.0"),
        ("wql/v1/data?query=SELECT%20a", "api/wql/v1/acme/data?query=SELECT%20a"),
        ("/staffing/v6/workers/7", "api/staffing/v6/acme/workers/7"),
        ("/common/v1/workers", "api/v1/acme/workers"),
        ("/raas/ada/Headcount?format=csv", "service/customreport2/acme/ada/Headcount?format=csv"),
    ],
)
def test_gateway_paths_map_onto_the_tenant(path, on_tenant):
    assert gateway_url(TENANT, path) == f"https://h.example/ccx/{on_tenant}"


@pytest.mark.parametrize(
    ("method", "path", "body", "reads"),
    [
        ("get", "", b"", True),
        ("HEAD", "", b"", True),
        ("POST", "", workday("Get_Workers"), True),
        ("POST", "", in_envelope(workday("Get_Workers")), True),
        ("POST", "/ccx/api/wql/v1/acme/data?limit=5", b'{"query": "SELECT a"}', True),
        ("POST", "", b"<!-- Get_Workers_Request -->" + workday("Import_Applicant"), False),
        ("POST", "", b"<Get_Next_Number/>", False),
        ("POST", "/orders?next=/wql/v1/data", b"{}", False),
        ("DELETE", "", b"", False),
    ],
)
def test_only_calls_known_to_change_nothing_are_reads(method, path, body, reads):
    assert is_read(Request(method, f"https://h.example{path}", {}, body)) is reads


def test_validate_only_counts_only_where_the_server_honours_it():
    assert is_validate_only(soap_request(WORKDAY, workday("Import_Applicant"), validate_only=True))
    assert not is_validate_only(
        Request("POST", TENANT, {"X-Validate-Only": "0"}, workday("Import_Applicant"))
    )
    for payload in (order(), workday("Put_Location")):
        assert not is_validate_only(Request("POST", TENANT, {"X-Validate-Only": "1"}, payload))
    with pytest.raises(FlowError, match="may store what it is sent"):
        soap_request(WORKDAY, order(), validate_only=True)


@pytest.mark.skipif(
    not (shutil.which("node") and (HERE / "node_modules" / "soap").is_dir()),
    reason="needs node, and npm install in tests/connectors",
)
@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_a_server_written_by_others_takes_our_calls(wsdl, version):
    def send(name, password="R&D <West>"):
        connection = Connection(url, username="ada", password=password)
        return Client(connection).attempt(
            soap_request(connection, order(name), wsdl=wsdl, soap_version=version)
        )

    with subprocess.Popen(["node", HERE / "shop.js", version], stdout=subprocess.PIPE) as node:
        try:
            url = f"http://127.0.0.1:{int(node.stdout.readline())}/shop"
            placed, refused, stranger = send("Zoë &amp; Co"), send("bad"), send("bolt", "wrong")
        finally:
            node.kill()
    assert (placed.verdict, placed.reply.payload["Names"]) == (Verdict.DELIVERED, "Zoë & Co")
    assert (refused.verdict, refused.fault.message) == (Verdict.REJECTED, "No such part")
    assert stranger.verdict is Verdict.SIGN_IN


@pytest.mark.parametrize(
    ("query", "kept"),
    [("?wsdl", ""), ("?WSDL", ""), ("?singleWsdl", ""), ("?a=%20&wsdl=1", "?a=%20"), ("?a=wsdl", "?a=wsdl")],
)
def test_the_address_of_a_wsdl_is_the_same_destination_as_its_service(query, kept):
    service = f"{TENANT}/Recruiting/v45.0"
    payload = workday("Import_Applicant")
    assert soap_request(Connection(service + query), payload).url == service + kept
    assert soap_request(WORKDAY, payload, url=service + query, service="Recruiting").url == service + kept
