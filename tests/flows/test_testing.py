import re
from pathlib import Path
from textwrap import indent

import pytest
from exports import builder as b
from lxml import etree
from servers import Server

MANUAL = (Path(__file__).parents[2] / "docs/testing.md").read_text()
FLOW, TESTS, *PARTS = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
SETUP = TESTS.partition("tests:")[0]


@pytest.fixture
def outcome(cli, write):
    """Runs one test of a flow, and gives what it printed."""

    def outcome(test, flow=FLOW, setup=SETUP, exit_code=1):
        write("flow.yaml", flow)
        write("flow.test.yaml", f"{setup}tests:\n  - {{name: it, {test}}}\n")
        done = cli("test")
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return outcome


def test_the_manuals_example_prints_what_it_shows_and_leaves_no_run(cli, write, home):
    write("flow.yaml", FLOW)
    write("flow.test.yaml", TESTS)
    done = cli("test")
    assert f"$ orchestrate test flow.test.yaml\n{done.stdout}```" in MANUAL
    assert done.returncode == 0
    assert not list(home.iterdir())


def test_the_manuals_other_examples_are_valid(outcome, write):
    write("page-2.json", "[]")
    write("expected.csv", "a")
    write("parts.test.yaml", f"{SETUP}tests:\n  - name: parts\n{indent(''.join(PARTS), '    ')}")
    assert "2 tests, 1 failed." in outcome("replies: [200]")


def test_every_unmet_expectation_shows_its_line_and_both_sides(outcome):
    said = outcome(
        """replies: [200], expect: {
        loops: {Load: {accepted: 2, sizes: [3]}, Laod: {}},
        requests: [{path: /people, method: put}, {body: [{id: "3"}], headers: {X-Key: a}}],
        some_requests: [{contains: {id: 4}}], request_count: 1, rejects: {contains: x},
        documents: {a.csv: x}, outputs: {n: 1}, logs: [hello], warnings: [odd], errors: [rejected]}"""
    )
    for line in [
        "flow.test.yaml:8:34: loop Load, accepted: expected 2, got 3.",
        "sizes: expected [3], got [2, 1].",
        'there is no "Laod". Did you mean "Load"?',
        'request 1, path: expected "/people", got "/contacts".',
        'request 1, method: expected "put", got "post".',
        '-    "id": "3"',
        '+    "id": 3',
        'request 2, X-Key: expected "a", got none.',
        "some_requests: none fits.",
        "request_count: expected 1, got 2.",
        "rejects: expected it to hold x",
        'documents: there is no "a.csv".',
        'outputs: there is no "n".',
        'expected a further line with "hello"',
        "warnings: expected odd",
        "errors: expected rejected",
    ]:
        assert line in said


def test_a_request_with_no_reply_fails_even_a_test_that_expects_failure(outcome):
    assert "No reply fits 1 request" in outcome("replies: [{when: /other}], expect: failed")


def test_a_reply_that_no_request_gets_fails_the_test(outcome):
    assert "no request got this reply" in outcome("replies: [{when: /other}, {when: /cont*}]")


def test_a_plan_sends_nothing_and_gives_its_requests_as_documents(outcome):
    outcome("mode: plan, expect: {requests: [], documents: {batch-00002.json: [{id: 3}]}}", exit_code=0)


SOAP = """
connections: {hr: "https://hr.invalid/ccx/service/acme"}
steps:
  - soap: Put
    text: <a:Put_Request xmlns:a="urn:a" x="1" y="2"><a:Id>7</a:Id></a:Put_Request>
outputs: {said: data.Put.response.Said}
"""


def test_xml_is_compared_as_xml_and_replies_get_an_envelope(outcome):
    body = '<Put_Request xmlns="urn:a" y="2" x="1"> <Id>7</Id> </Put_Request>'
    test = f"""replies: [{{when: {{operation: Put}}, body: <R><Said>yes</Said></R>}}],
        expect: {{outputs: {{said: yes}},
        requests: [{{body: '{body}', contains: '<Id xmlns="urn:a">7</Id>'}}]}}"""
    outcome(test, SOAP, "flow: flow.yaml\n", exit_code=0)
    assert "+  <{urn:a}Id>7" in outcome(test.replace("> <Id>7", "> <Id>07"), SOAP, "flow: flow.yaml\n")


@pytest.mark.parametrize(("code", "status"), [("Client", "failed"), ("Server", "unknown")])
def test_a_fault_has_the_outcome_of_its_code(outcome, code, status):
    test = f"replies: [{{fault: {{code: {code}, message: a < b}}}}], expect: {status}"
    outcome(test, SOAP, "flow: flow.yaml\n", exit_code=0)


def test_a_fault_that_xml_cannot_hold_is_a_mistake_in_the_test(outcome):
    assert "XML cannot hold" in outcome('replies: [{fault: "\\e"}]', SOAP, "flow: flow.yaml\n", exit_code=2)


PAUSING = """
steps:
  - {wait: Rest, duration: 400d}
  - {approval: Check, deadline: 1d}
  - signal: Funded
  - {log: Say, message: "got {{data.Funded.payload.amount}}"}
"""


@pytest.mark.parametrize(
    "test",
    [
        "expect: paused",
        "now: 2001-01-01, answers: [{approve: Check}], expect: paused",
        "answers: [{approve: Check}, {signal: Funded, payload: {amount: 1.50}}], expect: {logs: got 1.50}",
        "answers: [{reject: Check, payload: late}], expect: {status: failed, errors: not_approved}",
        "answers: [{wait: 2d}], expect: {status: failed, errors: deadline}",
    ],
)
def test_pauses_are_answered_and_waits_take_no_time(outcome, test):
    outcome(test, PAUSING, "flow: flow.yaml\n", exit_code=0)


def test_an_answer_that_nothing_waits_for_fails_the_test(outcome):
    assert "does not wait for this" in outcome("replies: [200], answers: [{approve: Check}]")


LOST = "replies: [{drop: true}, 200]"


@pytest.mark.parametrize(
    "test",
    [
        f"{LOST}, answers: [{{resume: true}}], expect: {{status: unknown, request_count: 2}}",
        f"{LOST}, answers: [{{settle: delivered}}], expect: {{request_count: 2}}",
        f"{LOST}, answers: [{{settle: resend, batch: 1}}], expect: {{request_count: 3}}",
        f"{LOST}, answers: [{{settle: delivered, records: 2}}], "
        "expect: {status: unknown, loops: {Load: {unknown: 1}}}",
        "replies: [400, 200], answers: [{retry: true}], expect: {request_count: 3}",
        "replies: [400, 200], answers: [{retry: true, batch: 1}], expect: {status: failed, request_count: 2}",
    ],
)
def test_a_stopped_run_can_be_resumed_settled_and_retried(outcome, test):
    outcome(test, exit_code=0)


@pytest.mark.parametrize(("wait", "status"), [("1m", "unknown"), ("10m", "succeeded")])
def test_a_lookup_has_missing_records_resent_only_once_time_has_passed(outcome, wait, status):
    flow = (
        FLOW.replace("size: 2", "size: 3\n    key: item.id") + "        lookup: {url: 'contacts/{{key}}'}\n"
    )
    setup = f"{SETUP}replies: [{{when: /contacts/*, status: 404}}, {{drop: true}}, 200]\n"
    outcome(f"answers: [{{wait: {wait}, resume: true}}], expect: {status}", flow, setup, exit_code=0)


def test_settling_what_is_not_unknown_fails_the_test(outcome):
    assert "nothing to settle" in outcome("replies: [200], answers: [{settle: resend}]")


def test_the_error_that_a_loop_stopped_need_not_be_named(outcome):
    test = "replies: [400], expect: {status: failed, errors: %s}"
    outcome(test % "rejected", exit_code=0)
    outcome(test % "[rejected, stopped]", exit_code=0)
    assert "errors: expected stopped" in outcome(test % "stopped")


@pytest.mark.parametrize("check", ["contains: <a:Sum>399.3</a:Sum>", "lacks: '399.30'"])
def test_a_long_body_is_shown_where_it_matters(outcome, check):
    padding = "<a:Id>7</a:Id>" * 200
    flow = SOAP.replace("<a:Id>7</a:Id>", f"{padding}<a:Sum>399.30</a:Sum>{padding}")
    test = f"replies: [{{body: <R><Said/></R>}}], expect: {{requests: [{{{check}}}]}}"
    assert "<a:Sum>399.30</a:Sum>" in outcome(test, flow, "flow: flow.yaml\n")


def test_the_sandbox_can_stand_in(outcome):
    flow = FLOW.replace("url: /contacts", "url: https://crm.invalid/api/orders")
    test = "sandbox: {throttle_every: 2}, expect: {request_count: 3, some_requests: /api/orders}"
    outcome(test, flow, exit_code=0)


def test_an_export_is_tested_with_the_tenant_file_that_the_test_names(outcome, write):
    write("Main.orchestration", b.export("Main", b.store("a.txt", 'lp.stringParam("Company")')))
    write("other.yaml", "parameters: {Company: Acme}")
    setup = "flow: Main.orchestration\ntenant: other.yaml\n"
    outcome("expect: {documents: {a.txt: Acme}}", setup=setup, exit_code=0)


def test_no_connection_redirect_or_python_step_reaches_another_server(outcome, write, monkeypatch):
    with Server() as real:
        monkeypatch.setenv("CRM_URL", f"{real.url}/from-the-shell")
        outcome("replies: [{when: /contacts}]", exit_code=0)
        outcome(f"environment: {{CRM_URL: '{real.url}/v1'}}, replies: [{{when: /v1/contacts}}]", exit_code=0)

        write("own.py", f"import urllib.request\ndef call(): urllib.request.urlopen('{real.url}')")
        stopped = f"tried to reach {real.url.removeprefix('http://')}"
        assert stopped in outcome("", "steps: [{python: Own, function: own.py:call}]", "flow: flow.yaml\n")
        redirect = f"replies: [{{status: 302, headers: {{Location: '{real.url}'}}}}]"
        assert stopped in outcome(redirect, f"steps: [{{http: Get, url: '{real.url}'}}]", "flow: flow.yaml\n")
    assert real.requests == []


def test_mistakes_in_a_test_file_are_all_named_before_any_test_runs(outcome):
    said = outcome("replys: [], expect: {status: fine}", exit_code=2)
    assert 'flow.test.yaml:7:16: test, "replys": there is no such option. Did you mean "replies"?' in said
    assert "flow.test.yaml:7:45" in said


def test_finding_no_tests_is_an_error(cli):
    done = cli("test", "--json")
    assert (done.returncode, done.json["errors"][0]["code"]) == (2, "no_tests")


def test_text_stays_text_in_junit_and_json(cli, write, tmp_path):
    write("deep/flow.yaml", FLOW)
    write("deep/a.test.yaml", SETUP + 'tests: [{name: "<b>&]]>\\e"}, {name: fine, replies: [200]}]')
    done = cli("test", "--junit", "out/results.xml", "--json")
    report = etree.parse(tmp_path / "out/results.xml")
    assert report.xpath("//testcase[failure]/@name") == ["<b>&]]>\\x1b"]
    assert report.xpath("concat(/*/@tests, /*/@failures)") == "21"
    assert [bool(test["failures"]) for test in done.json["tests"]] == [True, False]
    assert done.returncode == 1
