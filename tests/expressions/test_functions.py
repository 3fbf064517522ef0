# ruff: noqa: E501 (one line for each result)
import base64
import io
import zipfile
from datetime import UTC, datetime
from random import Random

import pytest

from orchestrate.data import Document, to_text
from orchestrate.errors import EvaluationError
from orchestrate.expressions import DIALECTS, Documents, Expression, Scope, all_functions


def zipped():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("in/a.txt", "one\ntwo")
    return base64.b64encode(content.getvalue()).decode()


SCOPE = Scope(
    {
        "xml": Document(
            '<w:All xmlns:w="urn:hr"><w:W id="1"><N>A&amp;B</N><P>1.50</P></w:W><w:W id="2"><N>C</N>'
            "<P>2</P><D>2024-02-29T10:00:00-08:00</D></w:W></w:All>",
            "xml",
        ),
        "json": Document(
            '{"w": [{"id": 1, "pay": 1.10}, {"id": 1, "n": null}], "s": "x", "t": ["a"]}', "json"
        ),
        "csv": Document("id,pay\n007,1.5\n8,\n", "csv"),
        "text": Document("H1\r\na\r\n\r\nH2\r\nb\r\n", "text"),
        "zip": zipped(),
        "documents": Documents(
            [Document("b", "text", "b.txt", ["in", "x"]), Document("a", "text", "a.txt", ["in"])]
        ),
        "inputs": {"Day": "2024-03-01", "Flag": "true", "Who": [{"Employee_ID": "21"}], "Blank": ""},
        "tenant": {
            "attributes": {"Report": "r", "Orgs": ["o1", "o2"], "Blank": ""},
            "maps": {"Plain": {"a": "1", "b": "1"}, "Full": {"entries": {"a": "1"}, "default": "0"}},
            "references": [{"Employee_ID": "21", "WID": "f00"}],
            "context": {"tenant": "acme"},
        },
        "logs": lambda name: Document(f"log {name}", "text"),
        "data": {"start": {"queryParams": {"page": "2"}, "headers": {"ETag": "v1"}}},
    },
    now=lambda: datetime(2027, 3, 1, 23, 30, tzinfo=UTC),
    random=lambda: Random(1),
)

# Each line is an expression, "=>", and its text.
RESULTS = r"""
"Wichita".substring(-3, 99) + "Wichita".substring(3, 1) => ita
["Tampa".lastIndexOf("a", 0), "Tampa".lastIndexOf("a", 3), "Seattle".indexOf("e", 4)] => [-1,1,6]
"R:e::n".split(":") => ["R","e","n"]
"a,,b".splitAll(",") => ["a","","b"]
"a.b.c".substringAfterLast(".") + "a.b.c".substringBeforeLast(".") + "abc".substringAfter("-") => ca.b
"Portland".truncate(3, 2) + "Washington".abbreviate(6) => tlWas...
"NY".leftPad(3, "*") + 7.padStart(3, "0") => ***NY007
"Louisville".replaceIgnoreCase("l", "\\") + "aa".replaceOnce("a", "b") => \ouisvi\\eba
"title".upperCase("tr_TR") + "new_YORK".camelCase("_", " ") => TİTLENew York
"<a b='1'>&".escapeXml() + "&#65;&lt;".unescapeXml() => &lt;a b=&apos;1&apos;&gt;&amp;A<
"a b/é".urlEncode() + "|" + "a b".pathEncode() + "|" + "a+b".urlDecode() => a+b%2F%C3%A9|a%20b|a b
"Zoë".replaceCharactersUsingMapping(map.stringMap("ë", "e")) => Zoe
"<p>a &amp;  b</p><p><b>c</b></p>".htmlToPlainText().lines().mkString("|") => a & b|c
"TRUE".toBoolean().and(true).not() => false
1234567.125.format("#,##0.00") + " " + 3.format("0") + " " + 0.5.format("#0.00") => 1,234,567.12 3 0.50
1234.5.format("#,##0.00", "de_DE") + " " + 12.currencyFormat("en_US") => 1.234,50 $12.00
123456789012345678901234567890123.45.format("0.0") => 123456789012345678901234567890123.4
["1.234,56".toNumber("de_DE"), "1 234,5".toNumber("fr_FR"), "1,234".toNumber("en_US")] => [1234.56,1234.5,1234]
[2.5.round(), (-2.5).round(), 2.5.roundHalfToEven(), (-1.5).trunc(), 1.005.round(2)] => [3,-2,2,-1,1.01]
[10.divide(3, 2, "UP"), math.div(100, 0.1), math.mod(-7, 3), 2.power(100).precision()] => [3.34,1000,-1,31]
[204.is2xxStatusCode(), "200.00".greaterThanOrEquals(200), 200.00.equals(200)] => [true,true,true]
"2024-03-01".format("d.M.yy") + " " + "1.5".format("0.00") => 1.3.24 1.50
date.now.format("MM") + " " + date.now("Europe/Oslo") => 03 2027-03-02
zoneddatetime.now().format("uuuu-MM-dd'T'hh:mm:ss.SSS a XXX") => 2027-03-01T11:30:00.000 PM Z
date.parse("2024-01-31").plusMonths(1).format("d MMMM yyyy", "de_DE") => 29 Februar 2024
"1. März 2024".toDate("d. MMMM yyyy", "de_DE") + " " + "01/02/2024".toDate("dd/MM/yyyy") => 2024-03-01 2024-02-01
datetime.parse("3/1/24 12:05 am", "M/d/yy h:mm a", 2000).toXMLDateTime() => 2024-03-01T00:05:00
datetime.parse("2024-03-31T01:30").atZone("Europe/Oslo").plusHours(1) => 2024-03-31T03:30:00+02:00
["2024-01-31".diffMonths("2024-03-30"), "2024-03-01".diffDays("2024-02-01")] => [1,-29]
[date.parse("2024-03-01") > "2024-02-29", "2024-03-01".getDayOfWeek()] => [true,"FRIDAY"]
List.stringList("b", "a", "b").distinct().addAll(list.stringList("c")).reverse().mkString("") => cab
[[1.10, 2].sum(), [1, 2].average(), ["9", "10"].max(), [].or(), ["1"].contains(1)] => [3.10,1.5,10,false,true]
map.numberMap("b", 1).put("a", "x y").canonicalParams() + "" + map.emptyStringMap().size() => a=x%20y&b=10
range(1, 10, 4).mkString(",") => 1,5,9
"" + xml.stringAtXPath("//N") + xml.numbersAtXPath("//P").sum() + xml.countItemsAtXPath("//w:W") => A&B3.502
xml.stringAtXPathWithDefault("/w:All", "none") + xml.stringAtXPathOrEmptyString("//X") => none
[xml.isZonedDateTimeAtXPath("//D"), xml.isDateAtXPath("//D"), xml.isValueAtXPath("//X")] => [true,false,false]
xml.zonedDateTimeAtXPath("//D").atZone("UTC").toXMLDateTime() => 2024-02-29T18:00:00Z
xml.fragmentAtXPath("//N").wrapSoapV11().unwrapSoap().excludeAllNamespaces() => <N>A&amp;B</N>
xml.fragmentAtXPath("//P").replaceNamespacePrefix("w", "h").replaceNamespace("urn:hr", "u") => <P xmlns:h="u">1.50</P>
"<a>x<b/>y<c k='1' j='2'/></a>".asXML().removeFragments("//b").removeAttributes("//c/@k") => <a>xy<c j="2"/></a>
"<a><b>1</b></a>".asXML().beautifyXML(2).lines().mkString("|") => <a>|  <b>1</b>|</a>
xml.filterWhereElementAbsent("//w:W", "D").stringsAtXPath("//@id") => ["1"]
xml.iterator("//w:W", 1, "<B>", "</B>").get(1).stringAtXPath("/B/*/N") => C
iterator.combineXMLIterators(xml.iterator("//w:W"), xml.iterator("//N")).size() => 4
"<a k='1'><b>007</b><c>2</c><d/></a>".asXML().convertToJsonNullEmptyTags(true, true) => {"a":{"b":"007","c":2,"d":null}}
["<W/>".asXML().toJson("P"), "<W><P>1</P></W>".asXML().toJson("P")] => [{"P":[]},{"P":["1"]}]
["<a>".asXML().isValid(), "x".isSoapFault()] => [false,false]
[json.numberAtJsonPath("$.w[0].pay"), json.stringAtJsonPathWithDefault("$.w[1].n", "d")] => [1.10,"d"]
[json.stringsAtJsonPath("$.t"), json.isNullAtJsonPath("$.w[1].n"), json.t.size(), json.t[0]] => [["a"],true,1,"a"]
json.distinct("$.w[*]", "$.id") => [{"id": 1, "pay": 1.10}]
json.remove("$.w[*]").remove("$.t").addNumberValue("n", 1.0) => {"w":[],"s":"x","n":1.0}
json.iterator("$.w[*]", 5).get(0).countItemsAtJsonPath("$[*]") => 2
json.jsonKeyValueIterator().get(1).key() + json.jsonKeyValueIterator().get(1).stringValue() => sx
json.remove("$.w").convertToXml1("r") => <r><s>x</s><t>a</t></r>
[csv.row(0).columnValueAtIndex(0), csv.row(1).numberColumnValueWithDefault("pay", 0)] => ["007",0]
[csv.countRows(), csv.countColumns(), csv.withOption("header", false).countRows()] => [2,2,3]
csv.headerRow().toString() + csv.convert([1, 0]).firstLine() => id,pay1.5,007
[text.lineCount(), text.lines(3).mkString("|"), text.removeEmptyLines().dropLines(1).lastLine()] => [5,"H2|b","H2"]
text.batchIteratorByStartsWithAt("H").get(1).lines().mkString("|") => H2|b
text.batchIteratorByContainsAfter("a").get(0).lines().mkString("|") => H1|a
"abc".createSHA256().toHex().truncate(8) + "abc".gzip().gunzip("text/plain").base64encode() => ba7816bfYWJj
zip.base64decode("application/zip").listFilesInZipArchive() => ["in/a.txt"]
zip.base64decode("application/zip").fetchFileFromZipArchive("in/a.txt").asTEXT().lineCount() => 2
documents.labels(List.stringList("in", "x")).getFileNames() => ["b.txt"]
documents.sortFileNameAsc().get().toString() + "" + documents.name("b.txt").getDocumentCount() => a1
[lp.dateTimeParam("Day"), lp.booleanParam("p", "Flag"), lp.existsAndHasValue("Blank")] => ["2024-03-01T00:00:00+00:00",true,false]
[lp.referenceData("Who", "WID"), intsys.referenceAttributeValues("Orgs", "ID")] => ["f00",["o1","o2"]]
[intsys.stringAttributeValueWithDefault("Blank", "d"), intsys.stringAttributeValueOrDefault("Blank", "d")] => ["","d"]
[intsys.mapLookup("Full", "z"), intsys.mapLookupWithDefault("Plain", "z", "d")] => ["0","d"]
[intsys.mapReverseLookup("Plain", "1", 1), intsys.mapReverseLookupWithIntMapDefault("Full", "9", 0, "ID")] => ["b","0"]
instanceRef.createReferenceList("Employee_ID", List.stringList("1", "2")).getIDValues() => ["1","2"]
instanceRef.createReference("WID", "1").toXml("R", "ID") => <R><ID type="WID">1</ID></R>
context.tenant() + "/" + system.namedLogFile("audit") => acme/log audit
data.start.queryParams.getParam("page", "1") + "" + data.start.headers.getHeader("etag") => 2v1
[isDataDefined("start", "headers"), isDataDefined("start", "x"), isDataDefined("x", "y")] => [true,false,false]
[random.randomUUID() == random.randomUUID(), random.randomIntegerInRange(3, 4), empty([])] => [true,3,true]
"""


@pytest.mark.parametrize("line", RESULTS.strip().splitlines())
def test_a_function_gives_its_documented_result(line):
    source, expected = line.split(" => ")

    assert to_text(Expression(source).evaluate(SCOPE)) == expected


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('"1,234".toNumber()', "is ambiguous"),
        ('"1,23".toNumber("en_US")', "like 1,234,567.89"),
        ('"12.5".toNumber("de_DE")', "like 1.234.567,89"),
        ('"01/02/2024".toDate()', "is ambiguous"),
        ('"30/02/2024".toDate("dd/MM/yyyy")', "day is out of range"),
        ('"01/02/2024".toDate("dd/mm/yyyy")', "m is the minute"),
        ('date.now.format("HH")', "does not have"),
        ('1.format("0", "xx_YY")', "not a known locale"),
        ('date.now("../../etc/passwd")', "not a time zone"),
        ('json.stringAtJsonPath("$.w[0].id")', "expected a JSON string, not a number"),
        ('xml.stringAtXPath("/w:All")', "element with children"),
        ('"<a>".asXML().stringAtXPath("/a")', "XML"),
        ('lp.stringParam("Dya")', 'Did you mean "Day"'),
        ('intsys.mapLookup("Plain", "z")', "no default"),
        ('"x".leftPad(99999999999)', "limit"),
        ("range(0, 99999999999).size()", "limit"),
    ],
)
def test_bad_input_to_a_function_names_its_cause(source, words):
    with pytest.raises(EvaluationError, match=words):
        Expression(source).evaluate(SCOPE)


def test_a_locale_with_a_decimal_comma_reads_both_spellings_unless_they_disagree():
    german = SCOPE.replace(locale="de_DE")

    assert to_text(Expression('"1.234,56".toNumber() + "12.50".toNumber()').evaluate(german)) == "1247.06"
    with pytest.raises(EvaluationError, match="ambiguous"):
        Expression('"1.234" > 5').evaluate(german)


def test_an_export_joins_texts_as_the_tenant_would():
    assert Expression("a + b + 3").evaluate(Scope({"a": "1", "b": "2"}, dialect=DIALECTS["workday"])) == "123"


def test_an_export_reads_the_first_row_of_csv_as_a_record():
    rows = Expression("csv.iterator()")

    assert [len(list(rows.evaluate(SCOPE.replace(dialect=each)))) for each in DIALECTS.values()] == [2, 3]


def test_every_function_answers_odd_arguments_with_a_value_or_a_clear_error():
    values = [
        Expression(s).evaluate(SCOPE)
        for s in ["xml", "json", "csv", "text", "documents", "csv.row(0)", "inputs"]
    ]
    values += ["", "a", "$", "/*", "2024-01-31", 0, -1, 3, True, None, [], ["a"], datetime(2024, 1, 1)]
    random = Random(7)
    for function in all_functions():
        assert function.doc.endswith(".")
        for _ in range(60):
            count = random.randint(function.fewest, 3 if function.most is None else function.most)
            names = {f"v{n}": random.choice(values) for n in range(count + 1)}
            source = f"{'v0' * bool(function.receiver)}{function.name}({', '.join(list(names)[1:])})"
            try:
                result = Expression(source).evaluate(SCOPE.child(**names))
            except EvaluationError:
                continue
            assert not isinstance(result, float | bytes), source
