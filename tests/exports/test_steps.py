import base64
import io
import json
import zipfile

import pytest
from exports import builder as b
from exports.builder import E


def test_templates_do_not_escape_and_quoted_names_are_not_rewritten(run):
    text = (
        '<a>{{data.V.x}} data.start.x {{"data.start.y"}}{{#each range(1, 3)}}'
        "{{#if this > 1}}{{this}}{{/if}}{{/each}}</a>"
    )
    steps = b.values("V", {"x": '"<b/>"'}), b.template("T", text), b.store("a.xml", "data.T.message")
    assert run(b.export("Main", *steps)).text("a.xml") == "<a><b/> data.start.x data.start.y2</a>"


@pytest.mark.parametrize("text", ["", " null\n", "a \n\tb\r", "~", "007", "x\n" * 20, "'\"\x85: #"])
def test_any_template_survives_conversion(run, text):
    ran = run(b.export("Main", b.template("T", text, "text/plain"), b.store("a.txt", "data.T.message")))
    assert ran.text("a.txt") == text


def skeleton(content):
    return {"fileLikeResources": {"k": b.record("InlineResource", name="k", content=content)}}


def mappings(sources):
    return [b.record("Mapping", path=path, expr=E(*source)) for path, source in sources.items()]


def test_a_json_structure_keeps_types_and_escapes_text(run):
    sources = {
        "$.a.ok": ["1 < 2", "Boolean"],
        "$.b[1]": ['"say \\"hi\\""', "Text"],
        "$['c d']": ["1.50", "Number"],
    }
    made = b.node("CreateJson", "J", structure="k", values=mappings(sources))
    content = '{"a": {"ok": "@PLACEHOLDER@"}, "b": ["{{x}}", "@PLACEHOLDER@", 2.10], "c d": 0, "e": {}}'
    ran = run(b.export("Main", made, b.store("a.json", "data.J.data"), **skeleton(content)))
    expected = {"a": {"ok": True}, "b": ["{{x}}", 'say "hi"', "2.10"], "c d": "1.50", "e": {}}
    assert json.loads(ran.text("a.json"), parse_float=str) == expected


def test_branches_and_groups_give_the_outputs_of_their_last_step(run):
    made = b.node("CreateJson", "J", structure="k", values=[])
    cases = {"false": [b.values("A", {"data": '"a"'})], "true": [b.node("Group", "G", nodes=[made])]}
    ran = run(
        b.export("Main", b.branch("Pick", cases), b.store("a.json", "data.Pick.data"), **skeleton("[]"))
    )
    assert ran.text("a.json") == "[]"


def test_a_branch_can_fail_when_nothing_matches(run):
    pick = b.branch("Pick", {"false": []}, exceptionIfNoBranchMatched=True, exceptionMessage="No {{way}}.")
    assert "No {{way}}." in run(b.export("Main", pick), status="failed").summary.errors[0].message


def test_a_disabled_step_is_skipped(run):
    assert run(b.export("Main", b.store("a.txt", '"a"', isDisabled=True))).documents == {}


def test_validations_report_without_failing(run):
    rules = [
        b.record("ValidationCheck", name=name, severity="WARNING", expression=E(that), summary=E('"No."'))
        for name, that in {"good": "true", "bad": "false"}.items()
    ]
    said = (
        "{{data.V.allValid}} {{#each data.V.failedValidations}}{{this.name()}} "
        "{{this.severity}} {{this.summary}}{{/each}}"
    )
    steps = b.node("Validate", "V", validations=rules), b.template("T", said, "text/plain")
    assert (
        run(b.export("Main", *steps, b.store("a.txt", "data.T.message"))).text("a.txt")
        == "false bad WARNING No."
    )


def test_an_error_goes_through_a_local_handler_to_the_global_one(run):
    local = b.handler("PropagateError", b.store("local.txt", "data.Both.processingError.message()"))
    last = b.handler(
        "GlobalErrorHandler", b.message("Say", "data._orchestration.processingError.locationPath()", "ERROR")
    )
    steps = b.check("Both", "true", "1 > 2", "false", errorHandler=local), b.store("never.txt", '"x"')
    ran = run(b.export("Main", *steps, handler=last), status="failed")
    assert list(ran.documents) == ["local.txt"]
    assert ran.text("local.txt") == "Step Both: Not 1 > 2."
    assert any(error.code == "logged" and "Both" in error.message for error in ran.summary.errors)


def test_a_named_log_is_shared_with_subflows(run, write):
    def row(name, cells):
        return b.node(
            "LogToFile", name, logname=E('"audit"'), values=cells, csvFormatRef="_DEFAULT_CSV_FORMAT"
        )

    older = {"Message": b.record("LogToFileValue", message=b.some(E("data.start.word")))}
    write("Sub.suborchestration", b.subflow("Sub", {"word": '"two"'}, {}, row("Two", older)))
    steps = (
        row("One", {"Message": b.some(E('"one"')), "Details": None}),
        b.call("Call", "Sub"),
        b.node("Log", "L", message=E('"x"')),
    )
    ran = run(b.export("Main", *steps, b.store("log.csv", 'system.namedLogFile("audit")', tags=["Audit"])))
    assert ran.text("log.csv") == "Timestamp,Severity,Message,Details\n,,one,\n,,two,\n"
    assert ran.summary.documents[0].labels == ["Audit"]


def test_a_synchronous_flow_reads_its_request_and_stores_its_response(run, write):
    source = (
        's"${data("start","request").asJSON().stringAtJsonPath("$.a")}'
        '${data.start.queryParams.getParam("n", "0")}"'
    )
    ran = run(b.synchronous("Main", b.existing(source)), {"request": write("r.json", '{"a": "x"}'), "n": "7"})
    assert ran.documents == {"response.txt": b"x7"}


@pytest.mark.parametrize(
    ("holds", "status", "said"), [("true", "succeeded", "fine"), ("false", "failed", "sorry")]
)
def test_a_response_can_come_from_the_global_handler(run, holds, status, said):
    source = 'if (data("_orchestration", "isSuccess")) data.Good.word else data.Bad.word'
    body = b.record("CreateJsonBody", template="k", mappings=mappings({"$.said": [source]}))
    steps = b.check("Check", holds), b.values("Good", {"word": '"fine"'})
    last = b.handler("GlobalErrorHandler", b.values("Bad", {"word": '"sorry"'}))
    ran = run(b.synchronous("Main", body, *steps, handler=last, **skeleton("{}")), status=status)
    assert json.loads(ran.text("response.json")) == {"said": said}


@pytest.mark.parametrize(
    "type", [".maya.FlowAsync", ".maya.FlowBusinessProcessTriggered", ".Mixed.MixedFlow"]
)
def test_the_other_flow_types_run(run, type):
    assert (
        run(b.export("Main", b.store("a.txt", 'data("start", "requestBody").toString()'), type=type)).text(
            "a.txt"
        )
        == "{}"
    )


def zipped():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("a.txt", "one\ntwo")
    return f'"{base64.b64encode(content.getvalue()).decode()}".base64decode("application/zip")'


X, J = "data.X.message", "data.J.message"
FUNCTIONS = {
    's"[${emptyString}${chars.space()}${chars.newline()}]"': "[ \n]",
    f'iterator.combineXMLIterators({X}.iterator("//n"), {X}.iterator("//t")).size()': "3",
    'math.div(math.plus(1, math.minus(9, 2)), 2).format("#0.00")': "4.00",
    'date.now.format("yyyy").length() + datetime.now().format("MM").length()': "6",
    "zoneddatetime.now().plusDays(1).isAfter(zoneddatetime.now())": "true",
    's"${lp.stringParam("Word")} ${lp.booleanParam("Flag").not()}"': "hi false",
    'lp.dateTimeParam("When").format("d")': "3",
    'lp.referenceData("Who", "WID")': "w1",
    'lp.referenceDataList("Who", "Employee_ID").mkString("+")': "1+2",
    'lp.userName().substringBefore("@").replace("a", "A")': "AdA",
    'bp.eventTarget().getIDValues("WID").get(0)': "w2",
    'intsys.stringAttributeValue("Colour")': "red",
    'intsys.booleanAttributeValueWithDefault("Absent", true)': "true",
    'intsys.referenceAttributeValue("Tags", "ID")': "a",
    'intsys.referenceAttributeValues("Tags", "ID").size()': "2",
    'intsys.mapLookupWithDefault("Codes", "z", "?")': "?",
    'intsys.mapReverseLookupWithIntMapDefault("Codes", "1", 0, "ID")': "a",
    's"${attrstore.stringValue("Colour")} ${context.appReferenceId()}"': "red app",
    'documents.labels(List.stringList("In")).name("in.txt").get().asTEXT().lineCount()': "2",
    's"${documents.getFileNames().get(0)} ${documents.getDocumentCount()}"': "in.txt 1",
    "documents.get(0).asTEXT.lines().size()": "2",
    f'{zipped()}.listFilesInZipArchive().contains("a.txt")': "true",
    f'{zipped()}.fetchFileFromZipArchive("a.txt")': "one\ntwo",
    '"".createMD5().base64encode().toString()': "1B2M2Y8AsgTpgAmY7PhCfg==",
    f'{X}.stringAtXPathWithDefault("/r/z", "d").append({X}.stringAtXPathOrEmptyString("/r/z"))': "d",
    f'{X}.stringsAtXPath("//n").addAll(List.stringList("1")).distinct().mkString(",")': "1,2.5",
    f'{X}.isValueAtXPath("//n") && {X}.isZonedDateTimeAtXPath("//t") && !{X}.isSoapFault()': "true",
    f'{X}.zonedDateTimeAtXPath("//t").format("HH")': "04",
    f'{X}.wrapSoapV11().unwrapSoap().beautifyXML(2).fragmentAtXPath("//n").numberAtXPath("/n")': "1",
    f'{J}.numberAtJsonPath("$.n") + {J}.numberAtJsonPathWithDefault("$.z", 1)': "5",
    f'{J}.iterator("$.l[*]", 2).size()': "2",
    f'{J}.stringAtJsonPathWithDefault("$.z", "d").upperCase().lowerCase().equalsIgnoreCase("D")': "true",
    f'{J}.booleanAtJsonPathWithDefault("$.z", true) && {J}.isValueAtJsonPath("$.n")': "true",
    '"a{b}".substring("a{b}".indexOf("{", 0) + 1, "a{b}".lastIndexOf("}", 0))': "b",
    '"1,,2".split(",").get(1).toNumber().greaterThan(1)': "true",
    '2.greaterThanOrEquals(2) && "ab".contains("b") && 204.is2xxStatusCode()': "true",
    '"A&b".replaceIgnoreCase("a", "c").append("true".toBoolean().toString())': "c&btrue",
    '"a,b\\nc,d".asCSV().rows(1).size()': "1",
}
TENANT = """
    parameters: {Word: hi, Flag: true, When: 2031-02-03T04:05:06Z, Who: [{Employee_ID: 1}, {Employee_ID: 2}]}
    documents: {source: {file: in.txt, labels: In}}
    attributes: {Colour: red, Tags: [a, b]}
    maps: {Codes: {a: 1}}
    references: [{Employee_ID: 1, WID: w1}]
    context: {appReferenceId: app, userName: ada@example, eventTarget: {WID: w2}}
"""


def test_the_functions_of_workdays_sample_apps_work_in_an_export(run, write):
    write("in.txt", "a\nb")
    write("tenant.yaml", TENANT)
    xml = b.template("X", "<r><n>1</n><n>2.5</n><t>2031-02-03T04:05:06Z</t></r>")
    data = xml, b.template("J", '{"n": 4, "l": [1, 2, 3]}', "application/json")
    ran = run(b.export("Main", *data, *(b.store(f"{at}.txt", source) for at, source in enumerate(FUNCTIONS))))
    assert {source: ran.text(f"{at}.txt") for at, source in enumerate(FUNCTIONS)} == FUNCTIONS
