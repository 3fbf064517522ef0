import sys
from decimal import Decimal

import pytest
from servers import Server

from orchestrate import Document, Flow, FlowError, Xslt

STAFF = Document("<All><W><id>1</id><n>Jörg</n></W><W><id>2</id><n>Ana</n></W></All>", "xml")
TEXT = '<xsl:output method="text"/>'
both = pytest.mark.parametrize("version", ["1.0", "3.0"])


@pytest.fixture
def sheet(write):
    def sheet(version, body, top=TEXT, name="main.xsl"):
        start = f'<xsl:stylesheet version="{version}" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">'
        rule = f'<xsl:template match="/">{body}</xsl:template>' if body else ""
        return write(name, f"{start}{top}\n{rule}</xsl:stylesheet>")

    return sheet


def value_of(path):
    return f'<xsl:value-of select="{path}"/>'


def run(stylesheet, document=STAFF, **options):
    step = Xslt("T", stylesheet=stylesheet, document=document, **options)
    return Flow("t", steps=[step], outputs={"message": "data.T.message", "notes": "data.T.notes"}).run()


@both
def test_parameters_arrive_as_they_were_given(sheet, version):
    given = {"text": lambda: 'it\'s "ö"', "at": 2, "pay": Decimal("1.50"), "flag": False, "other": STAFF}
    top = TEXT + "".join(f'<xsl:param name="{name}"/>' for name in given)
    body = value_of("concat($text, '|', //W[$at]/n, '|', $pay, '|', not($flag), '|', count($other//W))")
    outputs = run(sheet(version, body + "<xsl:message>hi</xsl:message>", top), parameters=given).outputs
    assert (outputs["message"].text, outputs["notes"]) == ('it\'s "ö"|Ana|1.50|true|2', ["hi"])


@both
def test_a_simplified_stylesheet_with_names_outside_ascii_gives_just_its_result(write, version):
    start = f'<Größe xsl:version="{version}" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">'
    stylesheet = write("a.xsl", f"{start}{value_of('/Maß')}</Größe>".encode("utf-16"))
    root = run(stylesheet, Document("<Maß>7</Maß>", "xml")).outputs["message"].tree
    assert (root.tag, root.text, dict(root.attrib)) == ("Größe", "7", {})


def test_xslt_2_groups_each_batch_on_many_threads(sheet):
    body = f'<xsl:for-each-group select="//W" group-by="id mod 2">{value_of("current-group()/id")};'
    step = Xslt("T", stylesheet=sheet("2.0", body + "</xsl:for-each-group>"), document="batch")
    items = Document("<All>" + "".join(f"<W><id>{n}</id></W>" for n in range(24)) + "</All>", "xml")
    loop = {"batch_loop": "L", "items": items, "size": 3, "concurrency": 4, "steps": [step]}
    flow = Flow(
        "t", steps=[loop | {"aggregate": {"all": {"list": "data.T.message"}}}], outputs={"all": "data.L.all"}
    )
    assert [each.text for each in flow.run().outputs["all"]] == [
        f"{n} {n + 2};{n + 1};" for n in range(0, 24, 3)
    ]


@both
def test_the_result_is_in_the_encoding_that_the_stylesheet_asks_for(sheet, version):
    top = '<xsl:output method="text" encoding="ISO-8859-1"/>'
    assert run(sheet(version, value_of("//W[1]/n"), top)).outputs["message"].content == b"J\xf6rg"
    assert "has no '€'" in run(sheet(version, "€", top)).errors[0].message
    xml = run(sheet(version, "<a>ö€</a>", '<xsl:output encoding="ISO-8859-1"/>')).outputs["message"]
    assert (b"\xf6" in xml.content, xml.tree.text) == (True, "ö€")


@both
def test_only_the_files_that_the_step_names_are_read(sheet, write, version):
    rates = write("rates.xml", "<r>7</r>")
    common = sheet(
        version, "", "<xsl:variable name='r' select=\"document('../rates.xml')\"/>", "my lib/a.xsl"
    )
    main = sheet(version, value_of("$r"), f'<xsl:include href="my%20lib/a.xsl"/>{TEXT}')
    assert run(main, files=[common, rates]).outputs["message"].text == "7"
    assert "under `files`" in run(main, files=[common]).errors[0].message
    with pytest.raises(FlowError, match=r"it includes my%20lib/a.xsl"):
        run(main, files=[rates])
    by_its_url = run(sheet(version, value_of(f"document('{rates.as_uri()}')")))
    assert "under `files`" in by_its_url.errors[0].message


@both
def test_no_network_is_reached(sheet, version):
    with Server() as server:
        read = run(sheet(version, value_of(f"document('{server.url}/a.xml')")))
        with pytest.raises(FlowError, match="reaches no network"):
            run(sheet(version, "x", f'<xsl:import href="{server.url}/a.xsl"/>'))
    assert (server.requests, "reaches no network" in read.errors[0].message) == ([], True)


@pytest.mark.parametrize(
    ("version", "path"),
    [
        ("1.0", "document($at)"),
        ("3.0", "doc($at)"),
        ("3.0", "unparsed-text($at)"),
        ("3.0", "json-doc($at)"),
        ("3.0", "collection($at)"),
        ("3.0", "parse-xml(concat('&lt;!DOCTYPE a SYSTEM &quot;', $at, '&quot;>&lt;a/>'))"),
        ("3.0", "transform(map{'stylesheet-location': string($at), 'source-node': .})?output"),
    ],
)
def test_an_address_in_a_parameter_opens_no_server_and_no_unnamed_file(sheet, write, version, path):
    other = write("other.xml", "<r>7</r>")
    stylesheet = sheet(version, value_of(path), f'{TEXT}<xsl:param name="at"/>')
    with Server() as server:
        for address in (f"{server.url}/a.xml", other.as_uri(), str(other), other.name):
            assert run(stylesheet, parameters={"at": f'"{address}"'}).status == "failed", address
    assert server.requests == []


@both
def test_a_doctype_fetches_nothing(sheet, write, version):
    other = write("other.txt", "hidden")
    with Server() as server:
        for address in (f"{server.url}/a.dtd", other.as_uri()):
            content = f'<!DOCTYPE r SYSTEM "{address}" [<!ENTITY e SYSTEM "{address}">]><r>&e;</r>'
            named = write("rates.xml", content)
            read = run(sheet(version, value_of("document('rates.xml')")), files=[named])
            given = run(sheet(version, value_of(".")), Document(content, "xml"))
            assert (bool(read.errors), bool(given.errors)) == (True, True), (read.outputs, given.outputs)
    assert server.requests == []


def test_a_stylesheet_writes_no_file_and_sees_no_environment(sheet, tmp_path, monkeypatch):
    target = tmp_path / "made.txt"
    with pytest.raises(FlowError, match="writes no file"):
        run(sheet("2.0", f'<xsl:result-document href="{target.as_uri()}">a</xsl:result-document>'))
    exslt = 'xmlns:e="http://exslt.org/common" xsl:extension-element-prefixes="e"'
    with pytest.raises(FlowError, match="writes no file"):
        run(sheet("1.0", f'<a {exslt}><e:document href="{target}">a</e:document></a>'))
    assert not target.exists()
    assert run(sheet("3.0", value_of("environment-variable('PATH')"))).outputs["message"].text == ""


def test_workday_s_own_attributes_are_refused_by_name_but_an_unused_prefix_is_not(sheet):
    declared = 'xmlns:x="urn:com.workday/xtt" xmlns:etv="urn:com.workday/etv"'
    body = f'<F {declared} x:fixedLength="9"><xsl:attribute name="etv:required">true</xsl:attribute></F>'
    with pytest.raises(FlowError, match=r"main.xsl:2: only Workday acts on xtt:fixedLength, etv:required"):
        run(sheet("2.0", body, ""))
    copied = run(
        sheet("1.0", '<xsl:copy-of select="."/>', ""), Document(f'<F {declared} x:align="left"/>', "xml")
    )
    assert "xtt:align" in copied.errors[0].message
    assert run(sheet("1.0", f"<F {declared}/>", "")).status == "succeeded"


@both
def test_a_stylesheet_that_stops_fails_the_step_with_its_message(sheet, version):
    summary = run(sheet(version, '<xsl:message terminate="yes">no rate</xsl:message>'))
    assert "main.xsl: the stylesheet failed: no rate" in summary.errors[0].message


def test_check_finds_a_wrong_stylesheet_and_an_undeclared_parameter(cli, sheet, write):
    sheet("1.0", "x", '<xsl:param name="company"/>')
    sheet("1.0", "<xsl:value-of/>", name="bad.xsl")
    flow = """
        name: t
        steps:
          - {xslt: A, stylesheet: main.xsl, document: '"<a/>".asXML()', parameters: {compny: 1}}
          - {xslt: B, stylesheet: bad.xsl, document: data.A.message}
          - {xslt: C, stylesheet: gone.xsl, document: data.A.message}
    """
    said = cli("check", write("flow.yaml", flow)).stderr
    assert 'no parameter "compny". Did you mean "company"' in said
    assert "bad.xsl: this stylesheet cannot be compiled" in said
    assert "gone.xsl: cannot be read" in said


def test_a_later_version_names_the_extra_where_saxon_is_missing(sheet, monkeypatch):
    monkeypatch.setitem(sys.modules, "saxonche", None)
    with pytest.raises(FlowError, match=r"orchestrate-bulk\[xslt\]"):
        run(sheet("2.0", "x"))
    assert run(sheet("1.0", "x")).outputs["message"].text == "x"
