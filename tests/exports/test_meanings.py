"""Functions and formats as Workday's reference gives them."""

import pytest
from exports import builder as b
from exports.builder import E
from servers import Server

import orchestrate
from orchestrate.errors import EvaluationError
from orchestrate.expressions import DIALECTS, Expression, Scope

TENANT = {
    "attributes": {"Boss": {"Employee_ID": "7"}, "Day": "2026-01-02", "Host": "own"},
    "services": {"In": {"Port": "21"}, "Out": {"Port": "22"}},
    "maps": {"Sites": {"N": {"Location_ID": "north"}}, "Days": {"A": 1}},
    "references": [{"WID": "a1", "Descriptor": "Ann"}],
    "csv_formats": {"F": {"header": True, "separator": ";", "heading": ["b", "a"]}},
}


def value(source, dialect="workday"):
    names = {"tenant": TENANT, "inputs": {"Who": "a1", "Many": ["a", "b"], "File": "f-7.csv"}}
    try:
        return Expression(source).evaluate(Scope(names, dialect=DIALECTS[dialect]))
    except EvaluationError:
        return EvaluationError


@pytest.mark.parametrize(
    ("source", "in_an_export", "elsewhere"),
    [
        ('"a,b,c".asCSV().withOption("header", false).convert([1, 2]).toString()', "a,b\n", "b,c\n"),
        ('"1\\n2\\n3".asCSV().withOption("header", false).rows(0, 1).size()', 2, 1),
        ('"a\\nb\\nc".lines(1, 2).mkString("")', "ac", "b"),
        ('"{\\"n\\": 5}".stringAtJsonPathOrEmptyString("$.n")', "", "5"),
        ("16777217.toFloat().toString()", "16777216", "16777217"),
        ("200.10.toFloat().toString()", "200.10", "200.10"),
        ("0.12345678901234567891.toDouble().toString()", "0.12345678901234568", "0.12345678901234567891"),
        ("2147483647.9.toInt()", 2147483647, 2147483647),
        ("2147483648.toInt()", EvaluationError, 2147483648),
        ("9223372036854775808.toLong()", EvaluationError, 9223372036854775808),
        ('"b;a\\n1,5;2".asCSV("F").row(0).toString()', "1,5;2", '"1,5",2'),
        ('"YQ==".base64decode("application/pdf").toString().endsWith("1 bytes")', True, False),
        ('"e9".fromHex().gzip().gunzip("text/plain; charset=latin-1").toHex()', "c3a9", "e9"),
        ('intsys.referenceAttributeValues("Boss", "In", "WID").size()', EvaluationError, 1),
        ('intsys.stringMapIterator("Days").get("A")', "1", "1"),
        ('"a b".asTEXT().replaceCharactersUsingMapping(map.stringMap(" ", "_")).toString()', "a_b", "a_b"),
        ('"1".toBoolean()', EvaluationError, True),
        ('"0x1F".isNumber()', True, False),
        ('"<d>2026-01-02-08:00</d>".isDateAtXPath("/d")', False, True),
        ('datetime.parse("2026-01-02T10:00:00").toString()', "2026-01-02T10:00", "2026-01-02T10:00:00"),
        ('localtime.parse("10:00:01.5").toString()', "10:00:01.500", "10:00:01.500000"),
        (
            'datetime.parse("2026-01-02T10:00:00").atZone("Europe/Oslo").toString()',
            "2026-01-02T10:00+01:00[Europe/Oslo]",
            "2026-01-02T10:00:00+01:00",
        ),
        (
            'datetime.parse("2026-01-02T10:00:00.5").toXMLDateTime()',
            "2026-01-02T10:00:00.5",
            "2026-01-02T10:00:00.500000",
        ),
        ('intsys.referenceAttributeValueOrDefault("Boss", "WID", "none")', "none", "7"),
        ('intsys.mapContains("Sites", "N", "WID")', False, True),
        ('intsys.mapLookupWithDefault("Sites", "N", "WID", "none")', "none", "north"),
        ('lp.stringParam("Many")', EvaluationError, '["a","b"]'),
    ],
)
def test_an_export_takes_the_references_meaning_and_other_flows_keep_theirs(source, in_an_export, elsewhere):
    assert (value(source), value(source, "standard")) == (in_an_export, elsewhere)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('false.and(lp.booleanParam("Absent"))', False),
        ('true.or(lp.booleanParam("Absent"))', True),
        ("true.and(false).or(true.and(true))", True),
        ('"a".and(true)', EvaluationError),
        ('intsys.stringAttributeValue("Port", "In") + intsys.stringAttributeValue("Port", "Out")', "2122"),
        ('intsys.stringAttributeValue("Host", "In")', "own"),
        ('intsys.integrationServiceExists("In") && !intsys.integrationServiceExists("Up")', True),
        (
            '[intsys.attributeType("Day"), intsys.attributeType("Port"), intsys.attributeType("Boss")]',
            [2, 4, 6],
        ),
        ('intsys.mapLookup("Sites", "N")', "north"),
        ('lp.descriptor("Who", "a1")', "Ann"),
        ('lp.sequencedValue("File")', "f-7.csv"),
        ('"JVBERg==".base64decode("application/pdf").contentType()', "application/pdf"),
        ('"1,2".asCSV().convert([2, 1], resource.csvFormat("F")).toString()', "b;a\n2;1\n"),
        ('"".fromLine("1;2", resource.csvFormat("F")).columnValue("a")', "2"),
    ],
)
def test_a_function_gives_what_the_reference_says(source, expected):
    assert value(source) == expected


def test_a_text_folds_separator_follows_its_header(run):
    rows = b.text_fold("all", "data.L.item", "\r\n", header="N")
    export = b.export("Main", b.loop("L", "range(1, 3)", folds=[rows]), b.store("a.txt", "data.L.all"))
    assert run(export).text("a.txt") == "N\r\n1\r\n2"


def test_a_formats_quote_and_escape_are_written_to_folds_and_logs_and_read_back(run):
    texts = ["it's", "1/2", "a,b/", "/'"]
    cells = {"a": b.some(E("data.L.item")), "b": b.some(E('"."'))}
    columns = [b.record("CsvColumn", index=at, columnName=name) for at, name in enumerate(cells)]
    format = b.record("CsvFormat", columns=columns, separator=",", quoteChar="'", escapeChar="/")
    log = b.node("LogToFile", "Note", logname=E('"log"'), values=cells, csvFormatRef="F")
    items = "List.stringList(" + ", ".join(f'"{text}"' for text in texts) + ").iterator()"
    again = b.text_fold("all", 'data.Read.item.columnValue("a")', "|")
    export = b.export(
        "Main",
        b.loop("L", items, [log], [b.fold("FormattedCsv", "all", csvFormatRef="F", values=cells)]),
        b.loop("Read", 'data.L.all.toString().asCSV("F").iterator()', folds=[again]),
        b.store("fold.csv", "data.L.all"),
        b.store("log.csv", 'system.namedLogFile("log")'),
        b.store("read.txt", "data.Read.all"),
        csvFormats={"F": format},
    )
    ran = run(export)
    assert ran.text("fold.csv") == ran.text("log.csv") == "'it/'s',.\n1/2,.\n'a,b//',.\n'///'',.\n"
    assert ran.text("read.txt").split("|") == texts


def test_a_log_that_was_never_written_is_an_error_that_a_handler_catches(run):
    read = b.values(
        "Errors", {"log": 'system.namedLogFile("e")'}, errorHandler=b.handler("ConditionalOutputs")
    )
    said = b.store("a.txt", "data.Errors.isSuccess.and(data.Errors.log.lineCount() > 0).toString()")
    assert run(b.export("Main", read, said)).text("a.txt") == "false"


def test_a_structured_request_is_read_from_the_body_or_else_its_defaults(run, write):
    def leaf(type, default=None):
        parameter = b.record("StructuredRequestParameter", type=b.Tagged("Type", type), default=default)
        return b.record("PrimitiveRequestStructure", treeValue=parameter)

    inner = b.record("ObjectRequestStructure", props={"first_name": leaf("String"), "age": leaf("Number", 7)})
    structure = b.record("ObjectRequestStructure", props={"who": inner, "city": leaf("String", E('"Oslo"'))})
    read = '{{data("start", "$_who_first_name")}} {{data("start", "$_who_age") + 1}} {{data.start.city}}'
    steps = b.template("T", read, "text/plain"), b.store("a.txt", "data.T.message")
    start = b.record("StartBasic", structuredRequest=b.some(structure))
    export = b.export("Main", *steps, type=".maya.FlowSync", start=start)
    body = write("body.json", '{"who": {"first_name": "Ann"}}')
    assert run(export, {"request": body}).text("a.txt") == "Ann 8 Oslo"


def test_a_join_gives_its_residuals_and_logs_what_it_skips(write):
    def letters(text):
        return f'"{text}".split(" ").iterator()'

    join = b.join_loop(
        "J",
        ("own", letters("a b c"), "data.J.own"),
        ("other", letters("a1 a2 c1 d1"), "data.J.other.truncate(1)"),
    )
    log = b.some(b.record("MatchErrorLog", message=E('"No match for ".append(data.J.own)')))
    join.payload["missingMatch"] = b.enveloped(b.record("MissingMatchRule", matchType="SKIP_RECORD", log=log))
    reads = [
        'stringSkippedRecords().mkString("")',
        'unusedJoinWithKeys("other").mkString("")',
        'stringJoinedWith("other", "d")',
        'multipleStringsJoinedWith("other", "a").mkString("")',
        'missingMatches("b").get(0).outputName()',
        "noJoinOnRecords()",
        "summary()",
    ]
    text = b.template("T", "|".join(f"{{{{data.J.joinResiduals.{read}}}}}" for read in reads), "text/plain")
    export = b.export("Main", join, text, b.message("Say", "data.T.message"))
    summary = orchestrate.load(write("Main.orchestration", export)).run()
    assert [entry.message for entry in orchestrate.Run(summary.run).logs()] == [
        "No match for b",
        'b|d|d1|a2|other|false|1 of 3 records skipped; 1 key of "other" unused.',
    ]


def test_the_tenant_file_gives_document_ids_label_wids_attachments_and_layouts(run, write):
    write("a.txt", "first"), write("b.txt", "AB12\n"), write("logo.txt", "logo")
    write("layout.yaml", "detail:\n  - {name: code, width: 2}\n  - {name: size, width: 2}\n")
    write(
        "tenant.yaml",
        """
        documents: {a: {file: a.txt, id: D1, labels: [In]}, b: {file: b.txt, labels: [Out]}}
        labels: {In: w1, Out: w2}
        attachments: {Logo: logo.txt}
        fixed_width_formats: {W: layout.yaml}
        """,
    )
    reads = [
        'documents.documentId("D1").get()',
        "documents.documentId(documents.getDocumentId(1)).getFileName(0)",
        'documents.labelWids(List.stringList("w2")).getLabelWids().mkString("")',
        'intsys.attachmentContent("Logo")',
        'documents.get(1).asCSV(resource.fixedWidthFormat("W")).row(0).columnValue("size")',
    ]
    text = b.template("T", "|".join(f"{{{{{read}}}}}" for read in reads), "text/plain")
    ran = run(b.export("Main", text, b.store("out.txt", "data.T.message")))
    assert ran.text("out.txt") == "first|b.txt|w2|logo|12"


def test_an_input_may_be_given_twice_only_if_it_is_a_file(cli, write, tmp_path):
    names = 'documents.labels(List.stringList("In")).getFileNames().mkString(lp.stringParam("Between"))'
    export = write("Main.orchestration", b.export("Main", b.store("names.txt", names)))
    given = [f"--input=document={write(name, 'x')}" for name in ("a.txt", "b.txt")] + ["--input=Between=+"]
    assert cli("run", export, *given, "--out", tmp_path / "out").returncode == 0
    assert (tmp_path / "out/names.txt").read_text() == "a.txt+b.txt"
    assert cli("run", export, *given, "--input=Between=-").returncode == 2


def test_one_label_under_two_providers_is_two_inputs(run, write):
    export = b.export("Main", b.store("o.txt", 'lp.stringParam("In", "Host") + lp.simpleData("Out", "Host")'))
    refused = orchestrate.load(write("Main.orchestration", export)).run()
    assert '"In/Host", the launch parameter "Out/Host"' in refused.errors[0].message
    assert run(export, {"In/Host": "a", "Out/Host": "b"}).text("o.txt") == "ab"
    export = b.export("Main", b.store("o.txt", 'lp.stringParam("In", "Host")'))
    assert orchestrate.load(write("Main.orchestration", export)).run({"Host": "a"}).status == "succeeded"


@pytest.mark.parametrize(("id_type", "warns"), [("WID", True), ("Employee_ID", False)])
def test_only_a_plan_passes_on_an_id_of_another_type(write, id_type, warns):
    reads = b.store("id.txt", f'lp.referenceData("Who", "{id_type}")')
    write("KID.orchestration", b.export("KID", reads))
    ids = E('instanceRef.createReferenceList("Employee_ID", List.stringList("7"))')
    sent = {"Who": b.record("InstanceReferenceLaunchParameterValue", references=ids)}
    write("tenant.yaml", "parameters: {Who: [{Employee_ID: '7'}]}")
    for step in (reads, b.trigger("Go", '"KID"', parameters=sent)):
        flow = orchestrate.load(write("Main.orchestration", b.export("Main", step)))
        planned, ran = flow.plan(), flow.run()
        assert (planned.errors, "id_type" in dict(planned.warnings)) == ([], warns)
        assert (ran.status, [*dict(ran.errors)]) == (
            ("invalid", ["bad_value"]) if warns else ("succeeded", [])
        )


def test_an_export_that_writes_sends_no_id_of_another_type(write):
    with Server() as server:
        address = f'"{server.url}/workers/" + lp.referenceData("Who", "WID")'
        send = b.request("Send", address, b.existing('"hello"', "text/plain"), tag="SendHttpRequest")
        path = write("Main.orchestration", b.export("Main", send))
        write("tenant.yaml", who := "parameters: {Who: [{Employee_ID: '7'}]}")
        refused = orchestrate.load(path).run()
        assert (refused.status, [*dict(refused.errors)], server.requests) == ("invalid", ["bad_value"], [])
        assert "id_type" in dict(orchestrate.load(path).plan().warnings)
        write("tenant.yaml", who + "\nreferences: [{Employee_ID: '7', WID: a1}]")
        orchestrate.load(path).run().raise_for_status()
        assert [request.path for request in server.requests] == ["/workers/a1"]


@pytest.mark.parametrize(("path", "name"), [("/a/@x", "x"), ("/a/*", "b"), ("//p:c", "c"), ("/a/z", "")])
def test_a_local_name_is_that_of_the_first_element_or_attribute(path, name):
    document = orchestrate.Document(b'<a x="1" xmlns:p="urn:p"><b/><p:c/></a>', "xml")
    scope = Scope({"d": document}, dialect=DIALECTS["workday"])
    assert Expression(f'd.localNameAtXpath("{path}")').evaluate(scope) == name


@pytest.mark.parametrize(("id_type", "is_named"), [(', "WID"', True), ("", False)])
def test_a_plan_names_a_reverse_lookup_that_asks_for_an_id_type(write, id_type, is_named):
    write("tenant.yaml", "maps: {Sites: {N: north}}")
    values = b.values("V", {"n": f'intsys.mapReverseLookup("Sites", "north", 0{id_type})'})
    summary = orchestrate.load(write("Main.orchestration", b.export("Main", values))).plan()
    assert ("passes a key on as it is" in dict(summary.warnings).get("inferred", "")) == is_named


def test_a_plan_names_a_function_that_goes_against_the_references_wording(write):
    later = "date.now().isAfter(date.now())"
    flow = orchestrate.load(write("Main.orchestration", b.export("Main", b.values("V", {"n": later}))))
    assert "isAfter does what its name says" in dict(flow.plan().warnings)["inferred"]


@pytest.mark.parametrize(
    "made",
    [
        'createReference("Account", "Set 1", "Set", "10")',
        'createReferenceList("Account", "10", "Set 1", "Set")',
    ],
)
def test_a_reference_keeps_its_parent(made):
    assert value(f'instanceRef.{made}.toXml("R", "ID").toString()') == (
        '<R><ID type="Account" parent_id="Set 1" parent_type="Set">10</ID></R>'
    )
    assert value(f'instanceRef.{made}.getIDValues("Account", "Set 1")') == ["10"]
    assert value(f'instanceRef.{made}.getIDValues("Account", "Set 2")') == []
    assert value(f"instanceRef.{made}.getIDValues()") == ["10"]


@pytest.mark.parametrize("read", ['lp.stringParam("Size")', 'attrstore.stringValue("Size")'])
@pytest.mark.parametrize(("declared", "expected"), [("text", "5"), ("number", "caught"), (None, "5")])
def test_a_value_that_is_declared_as_another_type_is_an_error(run, write, read, declared, expected):
    types = f"types: {{Size: {declared}}}" if declared else ""
    tenant = write("tenant.yaml", f"parameters: {{Size: 5}}\nattributes: {{Size: 5}}\n{types}")
    caught = b.handler("ConditionalOutputs", b.store("a.txt", '"caught"'))
    assert run(b.export("Main", b.store("a.txt", read, errorHandler=caught))).text("a.txt") == expected
    inferred = dict(orchestrate.load(tenant.with_name("Main.orchestration")).plan().warnings).get(
        "inferred", ""
    )
    assert ("has the type it is read as" in inferred) == (declared is None)


@pytest.mark.parametrize(("reader", "warns"), [("number", True), ("string", False)])
def test_a_child_that_reads_a_parameter_as_another_type_is_warned_of(write, reader, warns):
    write("KID.orchestration", b.export("KID", b.values("V", {"n": f'lp.{reader}Param("N")'})))
    step = b.trigger("Go", '"KID"', parameters={"N": b.record("TextLaunchParameterValue", text=E('"5"'))})
    flow = orchestrate.load(write("Main.orchestration", b.export("Main", step)))
    assert ("value_type" in dict(flow.warnings())) == warns


def test_residuals_are_known_by_the_function_that_reads_them(run):
    sides = (
        ("a", 'List.stringList("x").iterator()', "data.J.a"),
        ("b", '"x,y".split(",").iterator()', "data.J.b"),
    )
    left = b.store("a.txt", 'data.J.leftOver.unusedJoinWithKeys("b").mkString("")')
    assert run(b.export("Main", b.join_loop("J", *sides), left)).text("a.txt") == "y"


def test_an_unknown_field_is_refused_if_zero_and_named_if_false(mistakes, write):
    assert '"most" of CreateTextTemplate' in mistakes(b.export("Main", b.template("T", "a", most=0)))[0]
    steps = [b.template(name, "a", collate=False, unset=None) for name in "TU"]
    [warning] = orchestrate.load(write("Main.orchestration", b.export("Main", *steps))).warnings()
    assert '"collate" of CreateTextTemplate is not known' in warning.message
