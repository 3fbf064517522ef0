"""Shapes that real exports have, and that must not stop one from loading or running."""

import json

import pytest
from exports import builder as b
from exports.builder import E
from servers import Answer, Server

import orchestrate

PARTS = '<all><part xmlns="a"><n>1</n></part><x:part xmlns:x="x"/><part xmlns="b"><n>2</n></part></all>'


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        ('fragmentAtXPath("/*/part")', '<part xmlns="a"><n>1</n></part>'),
        ('stringAtXPath("/all/part[2]/n")', "2"),
        ('countItemsAtXPath("//part").toString()', "2"),
        ('iterator("/all/part/n").mkString("")', '<n xmlns="a">1</n><n xmlns="b">2</n>'),
    ],
)
def test_a_plain_name_finds_an_element_with_a_default_namespace_of_its_own(run, read, expected):
    export = b.export("Main", b.template("T", PARTS), b.store("a.txt", f"data.T.message.{read}"))
    assert run(export).text("a.txt") == expected


def test_odd_fields_that_change_nothing_stop_no_load(run):
    rule = b.record("SortedBy", value=E("data.L.item"), ascending=False, bold=False, locale=None)
    loop = b.loop(
        "L", "range(1, 4)", folds=[b.text_fold("all", "data.L.item")], sorts=[rule], filter=b.some(E(" "))
    )
    export = json.loads(b.export("Main", loop, b.store("a.txt", "data.L.all")))
    export["_value"] |= {
        "layout": {"_type": "Canvas", "_value": {"x": [1]}},
        "owner": {"_type": ["Opt", "A"]},
    }
    ran = run(json.dumps(export))
    assert ran.text("a.txt") == "3\n2\n1"
    assert [warning.code for warning in ran.summary.warnings if "layout" in warning.message] == [
        "unknown_field"
    ]


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (b.loop("L", "range(1, 4)", sorts=[b.record("SortedBy", value=E("1"), way="DOWN")]), "SortedBy.way"),
        (b.request("R", '"/a"', tlsConfigRef="mine"), "SendWorkdayApiRequest.tlsConfigRef"),
        (
            b.request("R", '"/a"', b.record("DataRefBody", dataRef=E('"a"'), zipped=True)),
            "DataRefBody.zipped",
        ),
        (b.template("T", "a", collate=True), "CreateTextTemplate.collate"),
    ],
)
def test_a_field_that_is_not_known_is_refused_at_any_depth_unless_vouched_for(mistakes, write, step, named):
    [mistake] = mistakes(export := b.export("Main", step))
    assert f"list {named} under ignore_fields" in mistake
    write("tenant.yaml", f"ignore_fields: [{named}]")
    [warning] = orchestrate.load(write("Main.orchestration", export)).warnings()
    assert warning.code == "unknown_field"


def test_an_error_prints_as_its_message(run):
    error = 'data("Check", "processingError")'
    said = b.template(
        "T", f"{{{{{error}}}}}|{{{{{error}.toString()}}}}|{{{{{error}.message}}}}", "text/plain"
    )
    handler = b.handler("ConditionalOutputs", said, b.store("a.txt", "data.T.message"))
    ran = run(b.export("Main", b.check("Check", "false", errorHandler=handler)))
    assert ran.text("a.txt").split("|") == ["Step Check: Not false."] * 3


def test_a_value_in_one_arm_stands_for_a_request_in_another(run):
    called, made_up = b.request("Get", '"/wql/v1/data"'), b.values("V", {"responseStatusCode": "204"})
    steps = b.branch("B", {"false": [called]}, [made_up]), b.store("a.txt", "data.B.responseStatusCode")
    assert run(b.export("Main", *steps)).text("a.txt") == "204"


def test_a_flow_that_counts_its_documents_runs_with_none(run):
    names = b.loop("L", "documents.getFileNames().iterator()", [b.store("a.txt", "documents.get()")])
    assert run(b.export("Main", names)).documents == {}


def test_an_app_path_reaches_a_stand_in_but_is_not_guessed_on_a_tenant(write, monkeypatch):
    flow = orchestrate.load(write("Main.orchestration", b.export("Main", b.request("Get", '"apps/a/v1/b"'))))
    with Server(Answer(200)) as server:
        tenant = f"{server.url}/ccx/service/acme"
        for name, value in {"URL": tenant, "USERNAME": "user", "PASSWORD": "password"}.items():
            monkeypatch.setenv(f"WORKDAY_{name}", value)
        assert "API gateway" in flow.run().errors[0].message
        stand_in = type("StandIn", (), {"url": tenant, "username": "user", "password": "password"})
        assert flow.run(sandbox=stand_in).status == "succeeded"
    assert [request.path for request in server.requests] == ["/apps/a/v1/b"]


def test_the_labels_of_rules_and_the_notes_of_old_exports_change_nothing(run):
    rule = b.record("SortedBy", nameProp="byNumber", value=E("data.L.item"), descending=True)
    loop = b.loop("L", "range(1, 3)", folds=[b.text_fold("all", "data.L.item")], sorts=[rule])
    export = json.loads(b.export("Main", loop, b.store("a.txt", "data.L.all")))
    export["_value"]["endNotes"] = b.enveloped([b.record("Note", key="description", value="")])
    ran = run(json.dumps(export))
    assert (ran.text("a.txt"), ran.summary.warnings) == ("2\n1", [])


@pytest.mark.parametrize("runs_alone", [False, True])
def test_a_plain_name_finds_such_an_element_in_a_file_and_in_a_loop(tmp_path, runs_alone):
    (file := tmp_path / "a.xml").write_text('<r><w><n>1</n></w><w><n xmlns="a">2</n></w><w/></r>')
    name = 'item.stringAtXPathWithDefault("/w/n", "")'
    steps = [{"values": "V", "set": {"n": name}}, *[{"log": "Alone", "message": "."}] * runs_alone]
    options = {"filter": f'{name} != ""', "aggregate": {"names": {"list": "data.V.n"}}}
    loop = orchestrate.Loop("L", items='inputs.file.iterator("/r/w")', steps=steps, **options)
    outputs = {"names": "data.L.names", "second": 'inputs.file.stringAtXPathWithDefault("/r/w[2]/n", "")'}
    flow = orchestrate.Flow("f", dialect="workday", inputs={"file": "file"}, steps=[loop], outputs=outputs)
    assert flow.run({"file": file}).outputs == {"names": ["1", "2"], "second": "2"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("call", ['"/r/g/w"', '"//w"', '"/r/g/w[n]"', '"/r/g/w", 1, "<x>", "</x>"'])
def test_a_file_loses_no_record_that_declares_its_own_namespace(tmp_path, call, encoding):
    some = '<w><n>1</n></w><w xmlns="a"><n>2</n></w><p:w><n>no</n></p:w>'
    text = f'<r xmlns:p="p"><g>{some}</g><p:g><v/></p:g><g xmlns="b"><w><n>3</n></w></g></r>'
    (file := tmp_path / "a.xml").write_text(text, encoding)
    names = {"names": {"list": 'item.stringAtXPath("//n")'}}
    loop = orchestrate.Loop("L", items=f"inputs.file.iterator({call})", aggregate=names)
    options = {"inputs": {"file": "file"}, "outputs": {"names": "data.L.names"}}
    summary = orchestrate.Flow("f", dialect="workday", steps=[loop], **options).run({"file": file})
    assert (summary.errors, summary.outputs) == ([], {"names": ["1", "2", "3"]})
