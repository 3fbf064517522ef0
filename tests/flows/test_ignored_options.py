"""An option that would be ignored where it stands is refused, and is accepted where it has an effect."""

from pathlib import Path

import pytest
import yaml

import orchestrate
from orchestrate.data.tables.writing import write_sheets
from orchestrate.flows.schema import models_in
from orchestrate.options import Options

GET = {"http": "Get", "url": "http://127.0.0.1:9/a"}
POST = {**GET, "body": "1"}
LOOP = {"loop": "Each", "items": "[1]"}
BATCHES = {"batch_loop": "Load", "items": "[1]"}
SOAP = {"soap": "Put", "url": "http://127.0.0.1:9/a", "text": "<a/>"}
ENVELOPE = (
    '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body><a/></e:Body></e:Envelope>'
)
WORKDAY_GET = '<wd:Get_Workers_Request xmlns:wd="urn:com.workday/bsvc"/>'
WRITES, LOGS = {"steps": [POST]}, {"steps": [{"log": "Say", "message": "x"}]}
LOOKUP = {"url": "{{key}}"}
SIDE = {"items": "[1]", "key": "item"}
JOB = {"done": "true"}
BY_KEY = {"key": "item.id", "failures_only": True}
PYTHON = {"python": "Do", "function": "json:dumps"}
WSDL = Path(__file__).parent.parent / "mapping/sites.wsdl"
MAPPING = {"table": "mapping.csv", "wsdl": str(WSDL), "operation": "Put_Site"}
STORE = {"store": "Save", "document": "1"}


def paged(**options):
    return {**GET, "paging": options}


# The option, a step in which it is ignored, and what gives it an effect there.
CASES = [
    (
        "value_maps_sheet",
        {**BATCHES, "mapping": MAPPING | {"value_maps_sheet": "Maps"}},
        {"mapping": MAPPING | {"value_maps": "maps.xlsx", "value_maps_sheet": "Maps"}},
    ),
    *((name, {**GET, name: True}, {"body": "1"}) for name in ("safe_to_repeat", "every_run")),
    ("destination", {**GET, "destination": "crm"}, {"body": "1"}),
    ("schema", {**GET, "schema": "a.xsd"}, {"body": "1"}),
    ("lookup", {**GET, "lookup": LOOKUP}, {"body": "1"}),
    ("lookup", {**LOOP, "steps": [{**POST, "lookup": LOOKUP}]}, {"key": "item"}),
    ("lookup_after", {**POST, "lookup_after": "1m"}, {"lookup": LOOKUP}),
    ("fail_on_status", {**paged(style="link"), "fail_on_status": False}, {"paging": None}),
    ("response_format", {**paged(style="link"), "response_format": "xml"}, {"paging": None}),
    ("content_type", {**GET, "content_type": "text/csv"}, {"body": "1"}),
    (
        "content_type",
        {**POST, "content_type": "text/csv", "headers": {"content-type": "a/b"}},
        {"headers": {}},
    ),
    ("operation", {**SOAP, "operation": "Put"}, {"wsdl": "service"}),
    ("results", {**SOAP, "text": WORKDAY_GET.replace("Get", "Import"), "results": BY_KEY}, {"text": "<a/>"}),
    ("results", {**LOOP, "steps": [{**POST, "results": BY_KEY}]}, {"key": "item"}),
    ("job", {**LOOP, "steps": [{**POST, "job": {**JOB, "results": BY_KEY}}]}, {"key": "item"}),
    ("response_format", {**SOAP, "response_format": "csv"}, {"response_format": "xml"}),
    ("action", {**SOAP, "action": "a", "headers": {"SOAPAction": "b"}}, {"headers": {}}),
    ("version", {**SOAP, "version": "v44.0"}, {"service": "Payroll"}),
    ("soap_version", {**SOAP, "text": ENVELOPE, "soap_version": "1.2"}, {"text": "<a/>"}),
    ("validate_only", {**SOAP, "text": WORKDAY_GET, "validate_only": "true"}, {"text": "<a/>"}),
    ("safe_to_repeat", {**PYTHON, "effect": "read", "safe_to_repeat": True}, {"effect": "write"}),
    ("destination", {**PYTHON, "effect": "none", "destination": "crm"}, {"effect": "write"}),
    *(
        (name, {**POST, "retry": {"attempts": 1, name: value}}, {"retry": {"attempts": 3, name: value}})
        for name, value in {
            "backoff": "5s",
            "factor": 3,
            "max_backoff": "5s",
            "jitter": "1%",
            "statuses": 409,
        }.items()
    ),
    ("statuses", {**POST, "retry": {"statuses": [202]}}, {"retry": {"statuses": [409]}}),
    ("retry", {**POST, "retry": {"statuses": [502]}}, {"safe_to_repeat": True}),
    ("headers", {**POST, "headers": {"Content-Length": "1"}}, {"headers": {"X-Length": "1"}}),
    ("headers", {**POST, "job": {**JOB, "status": {"headers": {"content-length": "1"}}}}, {"job": JOB}),
    (
        "content_type",
        {**GET, "multipart": [{"body": "1", "content_type": "a/b", "headers": {"Content-Type": "c/d"}}]},
        {"multipart": [{"body": "1", "content_type": "a/b"}]},
    ),
    ("statuses", {**PYTHON, "retry": {"statuses": [409]}}, {"retry": {"attempts": 2}}),
    *(
        (name, {"log": "Say", "message": "x", name: value}, {"message": None, "file": "f", "row": {"a": "1"}})
        for name, value in {"separator": ";", "header": False, "quote": "'", "escape": "/"}.items()
    ),
    (
        "await_imports",
        {"trigger": "Child", "flow": "reads.yaml", "await_imports": True},
        {"flow": "writes.yaml"},
    ),
    *(
        (name, {**STORE, "title": "a.xlsx", "columns": {"a": "item"}, name: value}, {"title": "a.csv"})
        for name, value in {"exact": True, "encoding": "cp1252", "line_ending": "crlf"}.items()
    ),
    *(
        (name, {**BATCHES, **LOGS, "key": "item", name: True}, WRITES)
        for name in ("skip_delivered", "skip_unchanged", "resend_delivered", "halve", "stage")
    ),
    *(
        (name, {**LOOP, name: value}, LOGS)
        for name, value in {
            "concurrency": 2,
            "on_failure": "continue",
            "tolerate": 1,
            "retry": 2,
            "on_pass_error": "continue",
            "pass_timeout": "1s",
        }.items()
    ),
    ("stream", {"while": "Poll", "until": "true", "max_passes": 2, "stream": False}, {"stream": None}),
    ("max_filtered", {**LOOP, "expect": {"max_filtered": "1%"}}, {"filter": "true"}),
    ("max_invalid", {**LOOP, "expect": {"max_invalid": "1%"}}, {"skip_invalid": True}),
    ("same_in_batch", {**LOOP, "expect": {"same_in_batch": "item"}}, {"loop": None, "batch_loop": "Load"}),
    (
        "key",
        {**LOOP, "join": {"key": "item", "sides": {"a": {**SIDE, "primary_key": "item"}}}},
        {"join": {"key": "item", "sides": {"a": SIDE}}},
    ),
    (
        "columns",
        {**LOOP, "aggregate": {"t": {"csv": {"a": "item"}, "columns": ["b"]}}},
        {"aggregate": {"t": {"csv": "[item]", "columns": ["b"]}}},
    ),
    ("locale", {**LOOP, "locale": "sv_SE"}, {"sort_by": "item"}),
    ("distinct_keys", {**BATCHES, "distinct_keys": True}, {"group_by": "item"}),
    ("group_parts", {**BATCHES, **WRITES, "group_parts": "add"}, {"group_by": "item"}),
    ("fail_on_read", {**POST, "fail_on_read": True}, {"fail_on_status": False}),
    ("whole_groups", {**BATCHES, "whole_groups": False}, {"break_at": "true"}),
    (
        "all_or_nothing",
        {**POST, "job": {**JOB, "all_or_nothing": True}},
        {"job": {**JOB, "all_or_nothing": True, "failed": "true"}},
    ),
    (
        "failures",
        {**POST, "job": {**JOB, "failures": "1", "results": [{"accepted": "true"}]}},
        {"job": {**JOB, "failures": "1"}},
    ),
    *(
        (name, paged(style=style, **{name: value}), paged(style="offset", page_size=5, **{name: value}))
        if name != "page_size"
        else (name, paged(style=style, page_size=5), paged(style="offset", page_size=5))
        for style, name, value in [
            ("offset", "size_parameter", "n"),
            ("link", "parameter", "p"),
            ("link", "start", 2),
            ("link", "pages", "$.pages"),
            ("link", "in_body", True),
            ("workday_soap", "total", "$.total"),
            ("report", "page_size", 5),
            ("report", "max_pages", 5),
        ]
    ),
    (
        "items_optional",
        paged(style="link", items="/a/b", items_optional=True),
        paged(style="link", items="$.a", items_optional=True),
    ),
]
INPUTS = [
    ("layout", {"type": "file", "read": {"format": "csv", "layout": "a.xsd"}}, {"read": {"format": "csv"}}),
    ("read", {"read": {"encoding": "cp1252"}}, {"type": "file"}),
    ("labels", {"labels": ["a"]}, {"type": "file"}),
    ("separator", {"type": "file", "default": "a.xml", "read": {"separator": ";"}}, {"default": "a.csv"}),
    ("sheet", {"type": "file", "default": "a.csv", "read": {"sheet": "Pay"}}, {"default": "a.xlsx"}),
    ("skip", {"type": "file", "read": {"format": "json", "skip": 1}}, {"read": {"skip": 1}}),
]


@pytest.fixture
def load(write):
    write("a.xsd", "<schema/>")
    write("mapping.csv", "Path,Column\nSite_Data/Site_Name,Name\n")
    with write("maps.xlsx", "").open("wb") as file:
        write_sheets(file, {"Maps": [["Map", "From", "To"]]})
    write("reads.yaml", yaml.safe_dump({"steps": [GET]}, sort_keys=False))
    write("writes.yaml", yaml.safe_dump(WRITES, sort_keys=False))

    def load(**flow):
        return orchestrate.load(write("flow.yaml", yaml.safe_dump(flow, sort_keys=False)))

    return load


def changed(part, changes):
    return {name: value for name, value in (part | changes).items() if value is not None}


@pytest.mark.parametrize(("name", "step", "mending"), CASES, ids=[case[0] for case in CASES])
def test_an_option_is_refused_only_where_it_would_be_ignored(load, name, step, mending):
    with pytest.raises(orchestrate.FlowError, match=f'"{name}": this would be ignored'):
        load(steps=[step]).refuse_ignored_options()
    load(steps=[changed(step, mending)]).refuse_ignored_options()


@pytest.mark.parametrize(("name", "declared", "mending"), INPUTS, ids=[case[0] for case in INPUTS])
def test_an_inputs_options_must_fit_its_type_and_format(load, name, declared, mending):
    with pytest.raises(orchestrate.FlowError, match=f'"{name}": this would be ignored'):
        load(inputs={"a": declared}, **LOGS).refuse_ignored_options()
    load(inputs={"a": declared | mending}, **LOGS).refuse_ignored_options()


def test_every_option_that_applies_only_somewhere_has_a_case():
    models_in(orchestrate.Flow)  # Imports every kind of step.
    kinds = Options.__subclasses__()
    for kind in kinds:
        kinds += kind.__subclasses__()
    ours = (kind for kind in kinds if kind.__module__.startswith("orchestrate."))
    limited = {name for kind in ours for name, declared in kind.options.items() if declared.only}
    assert limited - {case[0] for case in (*CASES, *INPUTS)} == set()


def test_check_names_the_line_and_a_run_does_not_start(cli, write):
    write("flow.yaml", "steps:\n  - loop: Each\n    items: '[1]'\n    concurrency: 4\n")
    for command in ("check", "run"):
        done = cli(command, "flow.yaml")
        assert done.returncode == 2
        assert 'flow.yaml:4:5: step "Each", "concurrency": this would be ignored' in done.stderr


def test_an_option_at_its_default_is_no_mistake(load):
    assert load(steps=[{**BATCHES, "halve": False, "on_failure": "stop"}]).run().status == "succeeded"


def test_a_childs_option_is_accepted_if_one_of_its_callers_gives_it_an_effect(load, write):
    write("child.yaml", yaml.safe_dump({"steps": [{**POST, "lookup": LOOKUP}]}, sort_keys=False))
    plain = {**LOOP, "steps": [{"call": "Child", "flow": "child.yaml"}]}
    load(steps=[plain, {**plain, "loop": "Keyed", "key": "item"}]).refuse_ignored_options()
    with pytest.raises(orchestrate.FlowError, match="lookup"):
        load(steps=[plain]).refuse_ignored_options()
