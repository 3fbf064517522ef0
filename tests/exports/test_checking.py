import os

import pytest
from exports import builder as b

import orchestrate
from orchestrate.flows.exports import exported

NEEDY = b.export(
    "Main",
    b.values("V", {"a": 'lp.stringParam("Pay Group")', "b": 'intsys.stringAttributeValue("Bank")'}),
    b.store("a.txt", 's"${data.V.a} ${data.V.b} ${documents.labels(List.stringList("In")).get()}"'),
)


def test_every_mistake_is_reported_at_once_with_its_step(mistakes):
    found = mistakes(
        b.export(
            "Main",
            b.node("Teleport", "One"),
            b.message("Two", '"x"', "LOUD"),
            b.values("Three", {"a": '"x".shout()', "b": "data.One.anything"}),
            b.loop("Four", "range(1, 2)", folds=[b.fold("Median", "m", "1")]),
            b.node("TriggerPdfGeneration", "Five"),
            b.store("six.txt", "data.Nowhere.x"),
        )
    )
    expected = {
        "One": "Teleport",
        "Two": "LOUD",
        "Three": "shout",
        "Four": "MedianFoldValue",
        "Five": "report renderer",
        "Store_six_txt": "Nowhere",
    }
    assert len(found) == len(expected)
    for message, (step, word) in zip(found, expected.items(), strict=True):
        assert f'step "{step}"' in message
        assert word in message


SIDE = "side", "range(1, 2)", "data.J.side"


@pytest.mark.parametrize(
    ("export", "said"),
    [
        (b.export("Main", b.trigger("T", '"x"'), type=".maya.FlowSync"), "Integration System template"),
        (
            b.export(
                "Main",
                b.join_loop("J", ("main", "range(1, 2)", "data.J.main"), SIDE, [b.trigger("T", '"x"')]),
            ),
            "inside a join",
        ),
        (
            b.export("Main", b.batch_loop("B", "range(1, 2)", None, [b.store("a.txt", "data.B.item")])),
            "Read the batch",
        ),
        (b.export("Main", b.loop("L", "range(1, 2)", [b.store("a.txt", "item")])), 'the name "item"'),
        (b.export("Main", b.store("a.txt", '"a".orElse("b")')), "the function orElse"),
        (b.export("Main", b.template("T", "{{#if true}}a{{else}}b{{/if}}")), "{{else}}"),
        (b.export("Main", b.call("C", "Gone")), "id-of-Gone"),
        (b.export("Main", b.node("Loop", "L", inputData="text")), '"inputData"'),
        (b.export("Main", type=".maya.Other"), "flow type"),
        ('{"_type": "Flow",\n "_value": }', "Main.orchestration:2:12: this is not valid JSON"),
        ("[]", "not an exported orchestration"),
        pytest.param("[" * 100_000, "nested more than", id="deep"),
    ],
)
def test_what_a_tenant_would_refuse_is_refused(mistakes, export, said):
    [message] = mistakes(export)
    assert said in message


def test_a_trigger_in_a_subflow_is_judged_by_its_caller(mistakes, write):
    write("Sub.suborchestration", b.subflow("Sub", {}, {}, b.trigger("T", '"x"')))
    assert (
        "Integration System template"
        in mistakes(b.export("Main", b.call("C", "Sub"), type=".maya.FlowAsync"))[0]
    )


def test_missing_tenant_values_are_one_error_that_names_them_and_the_way_out(cli, write):
    write("Main.orchestration", NEEDY)
    done = cli("run", "Main.orchestration", "--json")
    [error] = done.json["errors"]
    assert (done.returncode, done.json["run"]) == (2, None)
    for words in (
        '"Pay Group"',
        '"Bank"',
        "--input document=FILE",
        "orchestrate check Main.orchestration --skeleton",
    ):
        assert words in error["message"]


def test_a_value_that_only_an_untaken_branch_reads_is_not_demanded(run):
    ran = run(b.export("Main", b.branch("B", {"false": [b.store("a.txt", 'lp.stringParam("Rare")')]})))
    assert "Rare" in ran.summary.warnings[0].message


def test_a_filled_in_skeleton_and_plain_inputs_make_it_run(cli, write, tmp_path):
    write("Main.orchestration", NEEDY)
    needs = cli("check", "Main.orchestration", "--skeleton", "--json").json["flows"][0]["needs"]
    assert [(need["section"], need["name"]) for need in needs] == [
        ("parameters", "Pay Group"),
        ("attributes", "Bank"),
        ("documents", "document"),
    ]
    assert cli("plan", "Main.orchestration").returncode == 2
    tenant = tmp_path / "Main.tenant.yaml"
    tenant.write_text(filled := tenant.read_text().replace("Bank:", "Bank: 007"))
    write("in.txt", "text")
    done = cli(
        "run",
        "Main.orchestration",
        "--input",
        "Pay Group=Weekly",
        "--input",
        "document=in.txt",
        "--out",
        "out",
    )
    assert (done.returncode, (tmp_path / "out/a.txt").read_text()) == (0, "Weekly 007 text")
    assert (cli("check", "Main.orchestration", "--skeleton").returncode, tenant.read_text()) == (2, filled)


def test_check_takes_yaml_and_exports_together_and_runs_neither(cli, write, home):
    write("Main.orchestration", NEEDY)
    write("bad.yaml", "steps: [{store: S, document: data.Gone.x}]")
    assert "Pay Group" in cli("check", "Main.orchestration").stdout
    done = cli("check", "bad.yaml", "Main.orchestration", "--json")
    assert (done.returncode, done.json["status"], len(done.json["errors"])) == (2, "invalid", 1)
    assert not list(home.iterdir())


def test_a_plan_names_its_inferences_unknown_fields_and_nearby_limits(write, monkeypatch):
    monkeypatch.setattr(exported, "TENANT_MEMORY", 10)
    steps = b.template("T", "{{math.mult(100000, 1000)}}", sparkle=True), b.store("a.xml", "data.T.message")
    write("tenant.yaml", "ignore_fields: [CreateTextTemplate.sparkle]")
    warnings = dict(orchestrate.load(write("Main.orchestration", b.export("Main", *steps))).plan().warnings)
    assert "unescaped" in warnings["inferred"]
    assert "sparkle" in warnings["unknown_field"]
    assert "a.xml" in warnings["tenant_limit"]


def test_convert_writes_readable_files_and_replaces_none_unasked(cli, write, tmp_path):
    write("Sub.suborchestration", b.subflow("Sub", {}, {}, b.template("Long", "<a/>\n" * 20)))
    loop = b.batch_loop(
        "Load", "range(1, 4)", b.by_condition("data.Load.item == 2", "AT", False), [b.call("C", "Sub")]
    )
    write("Main.orchestration", b.export("Main", loop))
    assert cli("convert", "Main.orchestration", "--out", "yaml").returncode == 0
    assert sorted(path.name for path in (tmp_path / "yaml").iterdir()) == [
        "Main.yaml",
        "Sub.Long.xml",
        "Sub.yaml",
    ]
    assert (
        "  - batch_loop: Load\n    items: range(1, 4)\n    break_at: item == 2\n"
        in (tmp_path / "yaml/Main.yaml").read_text()
    )
    assert "--overwrite" in cli("convert", "Main.orchestration", "--out", "yaml").stderr


def test_labels_that_come_from_other_values_are_followed(run, write):
    write("tenant.yaml", "attributes: {Tags: 'In,New'}")
    found = {
        "tags": 'intsys.stringAttributeValue("Tags").split(",")',
        "label": '"Word"',
        "text": "documents.labels(data.V.tags).get()",
    }
    export = b.export(
        "Main", b.values("V", found), b.store("a.txt", 's"${lp.stringParam(data.V.label)} ${data.V.text}"')
    )
    assert run(export, {"document": write("in.txt", "text"), "Word": "some"}).text("a.txt") == "some text"


def test_a_flow_test_takes_an_export(cli, write):
    loop = b.batch_loop("Load", "range(1, 6)", b.by_size(2), folds=[b.fold("Count", "n")])
    write("Main.orchestration", b.export("Main", loop, b.store("n.txt", "data.Load.n")))
    test = "{flow: Main.orchestration, tests: [{name: cuts, expect: {documents: {n.txt: '%d'}}}]}"
    for batches, code in ((3, 0), (4, 1)):
        assert cli("test", write("Main.test.yaml", test % batches)).returncode == code


def test_convert_says_which_tenant_values_it_had_to_leave_out(cli, write):
    done = cli("convert", write("Main.orchestration", NEEDY))
    assert (done.returncode, '"Bank"' in done.stderr, "Pay Group" in done.stderr) == (0, True, False)


@pytest.mark.parametrize(("name", "said"), [(".", "flow.yaml"), ("flow.test.yaml", "orchestrate test")])
def test_a_folder_or_a_flow_test_is_told_from_a_flow(cli, write, name, said):
    write("flow.test.yaml", "tests: []")
    done = cli("check", name)
    assert (done.returncode, said in done.stderr) == (2, True)


def test_a_folder_means_its_flow_yaml(cli, write, tmp_path):
    write("flow.yaml", "steps: [{store: S, document: '1', title: a.txt}]")
    assert (cli("run", ".", "--out", "out").returncode, (tmp_path / "out/a.txt").read_text()) == (0, "1")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes.")
def test_convert_keeps_a_private_tenant_files_values_private(cli, write):
    write("tenant.yaml", "attributes: {API Key: for-our-eyes}").chmod(0o600)
    converted = write("Main.yaml", "from an earlier conversion")
    assert cli("convert", write("Main.orchestration", NEEDY), "--overwrite").returncode == 0
    assert ("for-our-eyes" in converted.read_text(), converted.stat().st_mode & 0o077) == (True, 0)
