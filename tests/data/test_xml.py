import gzip

import pytest

from orchestrate.data import Document, Field, Needs, check_xpath, read, read_field, to_json, xpath
from orchestrate.data.values import plain
from orchestrate.errors import EvaluationError, FlowError, InputError, MissingValue

HR = '<Workers xmlns="urn:example:hr"><Worker>1</Worker><Worker>2</Worker></Workers>'
WORKERS = "<Workers>" + "<Worker><Id>1</Id><Phone>a</Phone><Phone>b</Phone></Worker>" * 11 + "</Workers>"


def test_a_name_with_no_prefix_matches_the_default_namespace(saved):
    assert [worker.tree.text for worker in read(saved("a.xml", HR), "/Workers/Worker")] == ["1", "2"]


def test_the_flows_prefix_works_whatever_prefix_the_document_uses(saved):
    xml = '<h:Workers xmlns:h="urn:other" xmlns:x="urn:hr"><x:Worker/><x:Worker/><h:Worker/></h:Workers>'
    assert len(list(read(saved("a.xml", xml), "/*/h:Worker", {"h": "urn:hr"}))) == 2


def test_an_undeclared_prefix_is_named_with_those_that_are(saved):
    with pytest.raises(FlowError, match=r'prefix "h".*urn:example:hr'):
        list(read(saved("a.xml", HR), "/h:Workers/h:Worker"))


@pytest.mark.parametrize("path", ["/Workers/Worker", None])
def test_an_empty_root_gives_no_records(saved, path):
    assert list(read(saved("a.xml", '<Workers xmlns="urn:example:hr"/>'), path)) == []


@pytest.mark.parametrize("path", ["/Workers/worker", "/Worker", "/Staff/Worker", "/Workers/Worker/Id/Worker"])
def test_a_path_that_matches_nothing_suggests_the_right_one(saved, path):
    with pytest.raises(InputError, match=r"matches nothing. Did you mean `/Workers/Worker"):
        list(read(saved("a.xml", WORKERS), path))


def test_a_suggested_path_works_where_a_namespace_starts_below_the_root(saved):
    path = saved("a.xml", f"<Reply>{HR}</Reply>")
    assert read(path).candidates()[-1] == ("/Reply/*:Workers/*:Worker", 2)
    assert len(list(read(path, "/Reply/*:Workers/*:Worker"))) == 2


def test_a_path_one_level_too_high_is_noted(saved):
    source = read(saved("a.xml", WORKERS), "/Workers")
    assert len(list(source)) == 1
    assert source.notes[0].message == (
        "a.xml: `/Workers` matched 1 item; it has 11 `Worker` children: did you mean `/Workers/Worker`?"
    )


@pytest.mark.parametrize(
    ("xml", "path"),
    [
        (WORKERS, "/Workers/Worker"),
        (f"<Export><Head><On>1</On></Head>{WORKERS}</Export>", "/Export/Workers/Worker"),
        ("<Workers><Worker><Id>1</Id><Phone k='a'/><Phone k='b'/></Worker></Workers>", "/Workers/Worker"),
        ("<Root><Workers><Worker><Id>1</Id><Name>a</Name></Worker></Workers></Root>", "/Root/Workers/Worker"),
    ],
)
def test_with_no_path_the_evident_one_is_used_and_named(saved, xml, path):
    source = read(saved("a.xml", xml))
    assert list(source)
    assert f"the records are {path}." in source.notes[0].message


def test_with_no_evident_path_the_candidates_are_listed(saved):
    with pytest.raises(InputError, match=r"/R/A \(2\), /R/B \(3\)"):
        list(read(saved("a.xml", "<R>" + "<A k='1'/>" * 2 + "<B k='1'/>" * 3 + "</R>")))


def test_a_record_may_have_none_of_a_repeating_child():
    [worker] = Document("<Ws><W><Mail k='1'/></W></Ws>", "xml").records("/Ws/W")
    assert list(worker.records("Phone")) == []


def test_a_child_declared_as_repeating_is_always_a_list():
    workers = [Document(f"<W>{phones}</W>", "xml") for phones in ("", "<P>1</P>", "<P>1</P><P>2</P>")]
    assert [to_json(w, ["P"]) for w in workers] == [b'{"P":[]}', b'{"P":["1"]}', b'{"P":["1","2"]}']


def test_a_record_is_its_own_document_with_its_inherited_namespaces():
    xml = '<a:R xmlns:a="urn:a"><a:W id="7"><a:N>Ada</a:N><a:name>x</a:name><a:P/><a:P/></a:W></a:R>'
    [worker] = Document(xml, "xml").records("/a:R/a:W")
    assert (worker.N, worker["id"], worker.name, worker.get("Email", "")) == ("Ada", "7", "x", "")
    assert xpath(worker, "/a:W/a:N") == xpath(worker, "a:N") == ["Ada"]
    with pytest.raises(MissingValue, match='Did you mean "name"'):
        worker["Nmae"]
    assert worker["P"] == ["", ""]
    with pytest.raises(EvaluationError, match="occurs 2 times"):
        read_field(worker, Field.named("P"), {})
    with pytest.raises(MissingValue, match="children"):
        read_field(plain(worker), Field.xpath("/a:W"), {})


def test_later_versions_of_xpath_select_records_and_values(saved):
    source = read(saved("a.xml", HR), "/Workers/Worker[matches(., '^2$')]")
    assert [worker.tree.text for worker in source] == ["2"]
    assert xpath(Document(HR, "xml"), "string-join(Worker ! (. || 'x'), '-')") == ["1x-2x"]


@pytest.mark.parametrize("path", ["/a/", "/a[", "nothing(1)", "count(", ""])
def test_a_bad_xpath_is_refused(path):
    with pytest.raises(FlowError, match="not a valid XPath"):
        check_xpath(path)


@pytest.mark.parametrize("call", ["unparsed-text", "doc", "json-doc"])
def test_an_xpath_cannot_read_a_file(saved, call):
    uri = saved("secret.json", "1").as_uri()
    with pytest.raises((EvaluationError, FlowError)):
        xpath(Document(HR, "xml"), f"{call}('{uri}')")


def test_an_external_entity_is_never_read(saved):
    xml = f'<!DOCTYPE R [<!ENTITY x SYSTEM "{saved("secret.txt", "s").as_uri()}">]><R><W>&x;</W></R>'
    with pytest.raises(InputError, match="never read"):
        list(read(saved("a.xml", xml), "/R/W"))


def test_an_external_dtd_is_ignored_and_internal_entities_work(saved):
    dtd = saved("r.dtd", "broken <").as_uri()
    xml = f'<!DOCTYPE R SYSTEM "{dtd}" [<!ENTITY e "é">]><R><W><A>&e;</A></W></R>'
    for path in ("/R/W", "/R/W[last()]", None):
        assert [worker.A for worker in read(saved("a.xml", xml), path)] == ["é"]


def test_entities_that_multiply_are_refused(saved):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    with pytest.raises(InputError, match="limit"):
        list(read(saved("a.xml", f'<!DOCTYPE R [<!ENTITY e0 "x">{entities}]><R><W>&e10;</W></R>'), "/R/W"))


def test_nesting_and_size_past_the_limits_are_refused(saved):
    with pytest.raises(InputError, match="256 levels"):
        list(read(saved("a.xml", "<R><W>" + "<a>" * 300 + "</a>" * 300 + "</W></R>"), "/R/W"))
    with pytest.raises(InputError, match=r"limit of 16 MB.*did you mean /R/W"):
        list(read(saved("b.xml", "<R>" + f"<W>{'x' * 1000}</W>" * 18_000 + "</R>"), "/R"))


def test_records_of_a_megabyte_are_normal(saved):
    xml = "<R>" + f"<W><A>{'x' * 1_000_000}</A></W>" * 4 + "</R>"
    assert [len(worker.A) for worker in read(saved("a.xml", xml), "/R/W")] == [1_000_000] * 4


def test_a_truncated_file_names_its_line(saved):
    with pytest.raises(InputError, match=r"a\.xml:70002:.*cut short"):
        list(read(saved("a.xml", "<R>\n" + "<W>1</W>\n" * 70_000 + "<W>2"), "/R/W").chunks(Needs()))


def test_lines_are_right_behind_a_large_section_that_is_not_selected(saved):
    xml = "<R>\n" + "<Other>1234567</Other>\n" * 70_000 + "<W>\n<A>1</A></W>\n<W><A>2</A></W></R>"
    chunks = read(saved("a.xml", xml), "/R/W").chunks(Needs())
    assert [line for chunk in chunks for line in chunk.lines] == [70_002, 70_004]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + HR.encode(),
        HR.encode("utf-16"),
        f"\n <?xml version='1.0'?>{HR}".encode(),
        gzip.compress(HR.encode(), mtime=0),
    ],
)
def test_marks_and_gzip_change_nothing(saved, content):
    assert list(read(saved("a.xml.gz", content))) == list(read(saved("b.xml", HR)))


def test_an_undeclared_encoding_names_its_line_and_can_be_stated(saved):
    path = saved("a.xml", "<R>\n<W><A>Zoë</A></W></R>".encode("cp1252"))
    with pytest.raises(InputError, match=r"a\.xml:2.*encoding"):
        list(read(path, "/R/W"))
    assert [worker.A for worker in read(path, "/R/W", encoding="cp1252")] == ["Zoë"]
