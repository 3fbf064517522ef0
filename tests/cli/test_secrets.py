"""A secret is known by where it came from. It is in no file or output, and what is sent is never masked."""

import base64

import pytest
from loads import flow_to, get, post, records, routed
from servers import Answer, Server

import orchestrate as o

LOAD = "{batch_loop: Load, items: '[1, 2]', size: 1, steps: [%s]}"


@pytest.fixture
def leaks(cli, home, tmp_path):
    """Where a text is, in the ledger, the report and all that the commands print of the last run."""

    def leaks(secret):
        commands = (
            ["runs"],
            ["show", "last"],
            ["records", "last", "--json"],
            ["report", "last", "--out", "r.html"],
        )
        printed = [
            command[0] for command in commands if secret in "".join(map(str, vars(cli(*command)).values()))
        ]
        files = (path for path in (*home.rglob("*"), tmp_path / "r.html") if path.is_file())
        return printed + [path.name for path in files if secret.encode() in path.read_bytes()]

    return leaks


def in_ledger(home, secret):
    return any(secret.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


def linking(server):
    connection = {"url": server.url, "headers": {"X-Tenant": {"env": "TENANT"}}}
    steps = [post("Create", text="7"), o.Approval("Ok"), post("Link", text="{{data.Create.response.ref}}")]
    return o.Flow("load", connections={"api": connection}, steps=steps)


@pytest.mark.parametrize("tenant", ["acme_corp", "acme", 'a"c&me'])
def test_a_replayed_reply_gives_the_secret_that_it_held(home, monkeypatch, tenant):
    monkeypatch.setenv("TENANT", tenant)
    with routed(create=[{"ref": f"{tenant}/7"}]) as server:
        linking(server).run()
        assert not in_ledger(home, tenant)
        o.Run("last").answer("approval", None, None)
        assert linking(server).resume("last").status == "succeeded"
    assert server.requests[1].text == f"{tenant}/7"


def test_a_placeholder_is_not_sent_when_its_variable_has_changed(monkeypatch):
    monkeypatch.setenv("TENANT", "acme_corp")
    with routed(create=[{"ref": "acme_corp/7"}]) as server:
        linking(server).run()
        o.Run("last").answer("approval", None, None)
        monkeypatch.setenv("TENANT", "other_corp")
        assert linking(server).resume("last").errors[0].code == "secret_unknown"
        assert len(server.requests) == 1
        monkeypatch.setenv("TENANT", "acme_corp")
        assert linking(server).resume("last").status == "succeeded"


def test_a_log_file_that_is_sent_holds_what_was_logged(home):
    with Server({}) as server:
        steps = [
            o.Log("Note", file="log", row={"pin": "inputs.pin"}, header=False),
            post("Send", body='system.namedLogFile("log")'),
        ]
        flow_to(server, *steps, inputs={"pin": {"secret": True}}).run({"pin": "open-sesame"})
    assert (server.requests[0].text, in_ledger(home, "open-sesame")) == ("open-sesame\n", False)


@pytest.mark.parametrize(
    "tail", ["/services/T0/hushhushhush", "/put?X-Amz-Signature=hushhushhush", "/in?j=hushhushhush"]
)
def test_a_url_from_the_environment_is_kept_out_past_its_host(cli, write, leaks, monkeypatch, tail):
    write(
        "flow.yaml",
        "{connections: {hook: {url: {env: HOOK}}}, steps: [%s]}" % (LOAD % "{http: Post, body: batch}"),
    )
    with Server(Answer(400, {"error": f"Cannot POST {tail}"}), {}) as server:
        monkeypatch.setenv("HOOK", server.url + tail)
        done = cli("run", "flow.yaml")
        assert "hushhushhush" not in done.stdout + done.stderr
        assert f"Sent to {server.url.removeprefix('http://')}" in done.stdout
        assert leaks("hushhushhush") == []
        assert cli("retry", "last").returncode == 0


def test_a_run_does_not_go_on_at_another_secret_path(monkeypatch):
    flow = o.Flow("load", connections={"hook": {"url": {"env": "HOOK"}}}, steps=[o.Http("Post", text="1")])
    with Server(400, {}) as server:
        monkeypatch.setenv("HOOK", f"{server.url}/first-hook")
        flow.run()
        monkeypatch.setenv("HOOK", f"{server.url}/other-hook")
        assert flow.retry("last").errors[0].code == "changed"


@pytest.mark.parametrize("login", ["effect: read", "method: post"])
def test_a_login_is_made_anew_on_resume_and_its_input_is_asked_for(cli, write, leaks, login):
    sending = '{http: Post, url: /rows, body: batch, headers: {Authorization: "Bearer {{data.Kept.it}}"}}'
    with routed(login=[{"value": "firstsession"}, {"value": "secondsession"}], rows=[{}, 401, {}]) as server:
        write(
            "flow.yaml",
            f"""
            inputs: {{word: text}}
            connections: {{api: {server.url}}}
            steps:
              - {{http: Login, url: /login, text: hi, {login}, headers: {{X-Api-Key: "{{{{inputs.word}}}}"}}}}
              - {{values: Kept, set: {{it: data.Login.response.value}}}}
              - {{log: Careless, message: "{{{{data.Kept.it}}}} {{{{inputs.word}}}}"}}
              - {LOAD % sending}
            """,
        )
        assert "*** ***" in cli("run", "flow.yaml", "--input", "word=givenbyhand").stderr
        assert leaks("firstsession") == leaks("givenbyhand") == []
        assert "--input word=" in cli("resume", "last").stderr
        assert cli("resume", "last", "--input", "word=givenbyhand").returncode == 0
    tokens = [request.headers["Authorization"] for request in server.requests if request.path == "/rows"]
    assert tokens == ["Bearer firstsession", "Bearer firstsession", "Bearer secondsession"]


def test_an_input_from_a_variable_is_read_again_and_is_masked_in_a_plans_files(home, monkeypatch, tmp_path):
    monkeypatch.setenv("PIN", "open-sesame")
    with Server(400, {}) as server:
        flow = flow_to(
            server, post("Send", text="{{inputs.pin}}"), inputs={"pin": {"default": {"env": "PIN"}}}
        )
        flow.plan(out=tmp_path / "out")
        flow.run()
        assert flow.retry("last").status == "succeeded"
    assert [request.text for request in server.requests] == ["open-sesame"] * 2
    assert not in_ledger(home, "open-sesame")
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["***"]


def test_data_that_a_parent_hands_on_never_reads_a_variable(monkeypatch):
    monkeypatch.setenv("PIN", "open-sesame")
    child = o.Flow("child", inputs={"word": "text"}, steps=[], outputs={"word": "inputs.word"})
    summary = o.Flow("load", steps=[o.Call("Child", flow=child, inputs={"word": {"env": "PIN"}})]).run()
    assert "expected text" in summary.errors[0].message


def test_a_session_that_a_child_reads_by_path_and_a_key_in_a_query_are_secrets(home):
    reply = "<r><Sid>onlyletters</Sid><token_type>Bearer</token_type></r>"
    found = {"sid": 'data.Open.response.stringAtXPath("//Sid")'}
    child = o.Flow("child", steps=[o.Http("Open", url="/open")], outputs=found)
    send = post(
        "Send", text="1", headers={"Cookie": "sid={{data.Child.sid}}"}, query={"api_key": "{{inputs.it}}"}
    )
    with routed(open=[reply], send=[Answer(400, "Bearer onlyletters is over")]) as server:
        summary = flow_to(server, o.Call("Child", flow=child), send, inputs={"it": "text"}).run(
            {"it": "open-sesame"}
        )
    assert "Bearer *** is over" in summary.errors[0].message
    assert not in_ledger(home, "onlyletters")
    assert not in_ledger(home, "open-sesame")


def test_an_id_in_a_header_is_no_secret():
    with Server(Answer(400, {"error": "order-12345678 is closed"})) as server:
        step = post("Send", text="1", headers={"Idempotency-Key": "{{inputs.order}}"})
        summary = flow_to(server, step, inputs={"order": "text"}).run({"order": "order-12345678"})
    assert "order-12345678 is closed" in summary.errors[0].message


def test_a_secret_is_not_folded_into_batches():
    load = o.BatchLoop("Load", items=records(1), fold={"header": "{{inputs.pin}}", "item": "{{item.id}}"})
    summary = o.Flow("load", inputs={"pin": {"secret": True}}, steps=[load]).run({"pin": "open-sesame"})
    assert "which the ledger keeps" in summary.errors[0].message


@pytest.mark.parametrize("path", ["create", "catalog-info"])
def test_a_write_that_is_no_login_is_not_repeated_for_its_token(path):
    upload = post("Upload", text="2", headers={"Authorization": "Bearer {{data.Create.response.key}}"})
    with routed(**{path: [{"key": "for-one-upload"}]}, upload=[400, {}]) as server:
        flow = flow_to(server, o.Http("Create", url=f"/{path}", text="1"), upload)
        flow.run()
        assert flow.retry("last").errors[0].code == "secret_unknown"
    assert [request.path for request in server.requests] == [f"/{path}", "/upload"]


@pytest.mark.parametrize(
    ("path", "field", "use"),
    [
        ("enter", "value", {"headers": {"X-Acme-Session": "{{data.Open.response.value}}"}}),
        ("enter", "jwt", {"headers": {"X-Acme": "{{data.Open.response.jwt}}"}}),
        ("enter", "value", {"headers": {"X-Acme": "Bearer {{data.Open.response.value}}"}}),
        ("login", "value", {"text": "1 {{data.Open.response.value}}"}),
        ("sessions", "value", {"query": {"s": "{{data.Open.response.value}}"}}),
    ],
)
def test_a_logins_password_and_reply_are_secrets_under_any_name(home, path, field, use):
    login = o.Http("Open", url=f"/{path}", text='{"password": {{inputs.word}}}')
    replies = {path: [{field: "first-session"}, {field: "second-session"}]}
    with routed(**replies, send=[Answer(400, "first-session is over"), {}]) as server:
        flow = flow_to(server, login, post("Send", **{"text": "1", **use}), inputs={"word": "text"})
        assert "*** is over" in flow.run({"word": "open-sesame"}).errors[0].message
        assert flow.retry("last", {"word": "open-sesame"}).status == "succeeded"
    last = server.requests[-1]
    assert "second-session" in f"{last.target} {last.headers} {last.text}"
    assert not any(in_ledger(home, secret) for secret in ("open-sesame", "first-session", "second-session"))


@pytest.mark.parametrize(
    ("header", "value", "is_secret"),
    [("X-Key", "k3y-0f-the-app", True), ("X-Key", "Germany", False), ("X-App-Key", "Germany", True)],
)
def test_an_input_in_a_key_header_is_a_secret_if_it_could_be_one(home, header, value, is_secret):
    with Server({}) as server:
        step = post("Send", text="1", headers={header: "{{inputs.it}}"})
        flow_to(server, step, inputs={"it": "text"}).run({"it": value})
    assert in_ledger(home, value) != is_secret


def test_an_imports_session_is_no_login():
    opening = o.Http("Open", url="/sessions", text="1")
    send = post("Send", text="2", headers={"Upload-Session": "{{data.Open.response.id}}"})
    with routed(sessions=[{"id": "import-0001"}], send=[400, {}]) as server:
        flow = flow_to(server, opening, send)
        flow.run()
        assert flow.retry("last").status == "succeeded"
    assert [request.path for request in server.requests] == ["/sessions", "/send", "/send"]


def test_a_python_write_is_not_handed_a_placeholder(monkeypatch):
    linked = []

    def link(data):
        linked.append(data["Create"]["response"]["ref"])

    monkeypatch.setenv("TENANT", "acme_corp")
    with routed(create=[{"ref": "acme_corp/7"}]) as server:
        connection = {"url": server.url, "headers": {"X-Tenant": {"env": "TENANT"}}}
        steps = [post("Create", text="7"), o.Approval("Ok"), o.Python("Link", function=link, effect="write")]
        flow = o.Flow("load", connections={"api": connection}, steps=steps)
        flow.run()
        o.Run("last").answer("approval", None, None)
        monkeypatch.setenv("TENANT", "other_corp")
        assert flow.resume("last").errors[0].code == "secret_unknown"
        monkeypatch.setenv("TENANT", "acme_corp")
        assert flow.resume("last").status == "succeeded"
    assert linked == ["acme_corp/7"]


TOKEN, OTHER = "q7Zr2LmX9vTb4KdW8s", "h3Np6YcE1uGj5RfA0w"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "fold",
    [
        {"header": "<r pin='{{inputs.pin}}'>", "item": "<a>{{item.id}}</a>", "footer": "</r>"},
        {"header": "<r>", "item": "<a pin='{{data.Kept.it}}'>{{item.id}}</a>", "footer": "</r>"},
    ],
)
def test_a_folded_secret_is_sent_but_not_spooled(home, monkeypatch, fold, stream):
    monkeypatch.setenv("PIN", "open&sesame")
    load = o.BatchLoop("Load", items=records(1, 2), size=1, fold=fold, stream=stream, steps=[post("Post")])
    with Server({}, 401, {}) as server:
        kept = o.Values("Kept", set={"it": "inputs.pin"})
        flow = flow_to(server, kept, load, inputs={"pin": {"default": {"env": "PIN"}}})
        flow.run()
        assert flow.resume("last").status == "succeeded"
    assert ["pin='open&amp;sesame'" in request.text for request in server.requests] == [True] * 3
    assert not in_ledger(home, "sesame")


KEY = "live_Qx7fTz4Kp9Wm2Rv8"
WRAPPED = base64.encodebytes(("x" * 48 + KEY).encode()).decode().strip().replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("made", "sent", "trace"),
    [
        ("inputs.key.substring(2, 14)", KEY[2:14], KEY[5:14]),
        ('inputs.key.split("_")[1]', KEY[5:], KEY[5:]),
        ('("id " + inputs.key).upperCase()', f"ID {KEY.upper()}", KEY[5:].upper()),
        ('inputs.key.split("_")[0] + " " + inputs.key.substring(0, 14)', KEY[:14], KEY[5:14]),
        ("inputs.key.lowerCase.substring(5)", KEY[5:].lower(), KEY[5:].lower()),
        (f'("{"x" * 48}" + inputs.key).asTEXT().base64MimeEncode()', WRAPPED, WRAPPED[78:92]),
        ("(item.id.toString() + inputs.key).upperCase()", KEY.upper(), KEY[5:].upper()),
    ],
)
def test_what_an_expression_makes_of_a_secret_is_one(home, monkeypatch, made, sent, trace):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("ORCHESTRATE_WORKERS", "1")
    steps = [o.Log("Say", message="with {{" + made.replace("item.", "batch.first.") + "}}"), post("Post")]
    fold = {"format": "text", "item": "{{" + made + "}}"}
    load = o.BatchLoop("Load", items=records(1, 2), key="item.id", size=1, fold=fold, steps=steps)
    with Server(lambda request: {"echo": request.text}, 401, {}) as server:
        flow = flow_to(server, load, inputs={"key": {"default": {"env": "KEY"}}})
        flow.run()
        assert flow.resume("last").status == "succeeded"
    assert [sent in request.text for request in server.requests] == [True] * 3
    assert not in_ledger(home, trace)


def test_a_secret_that_is_cut_for_each_record_of_a_large_file_is_not_spooled(home, monkeypatch, write):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("ORCHESTRATE_WORKERS", "1")
    rows = "".join(f"E{at},{'x' * 500},{'abc' * (at > 3000)}\n" for at in range(4000))
    fold = {"format": "text", "item": "{{item.id}} {{inputs.key.substring(item.start.length())}}"}
    load = o.BatchLoop("Load", items="inputs.file.iterator()", fold=fold, steps=[post("Post")])
    with Server({}) as server:
        flow = flow_to(server, load, inputs={"file": "file", "key": {"default": {"env": "KEY"}}})
        flow.run({"file": write("a.csv", f"id,note,start\n{rows}")}).raise_for_status()
    assert f"E3999 {KEY[3:]}" in server.requests[0].text
    assert not in_ledger(home, KEY[3:])


def test_the_words_beside_a_secret_and_its_hash_are_none(home):
    text = '("invoice-2027 " + inputs.key)'
    outputs = {
        "words": f"{text}.substring(0, 12)",
        "upper": f"{text}.upperCase()",
        "hash": f"{text}.asTEXT().createMD5().toHex()",
    }
    given = (
        o.Flow("load", inputs={"key": {"secret": True}}, steps=[], outputs=outputs).run({"key": KEY}).outputs
    )
    assert (given["words"], given["upper"], len(given["hash"])) == ("invoice-2027", "INVOICE-2027 ***", 32)


def test_a_logins_token_in_a_folds_header_is_the_new_one_on_resume(home):
    fold = {"header": "<r t='{{data.Login.response.token}}'>", "item": "<a>{{item.id}}</a>", "footer": "</r>"}
    load = o.BatchLoop("Load", items=records(1, 2), size=1, fold=fold, steps=[post("Post")])
    with routed(login=[{"token": TOKEN}, {"token": OTHER}], post=[{}, 401, {}]) as server:
        flow = flow_to(server, post("Login", text="hi"), load)
        flow.run()
        assert flow.resume("last").status == "succeeded"
    assert server.requests[-1].text == f"<r t='{OTHER}'><a>2</a></r>"
    assert not in_ledger(home, TOKEN)


@pytest.mark.parametrize(
    "use",
    [
        {"key": "inputs.password"},
        {"map": "inputs.password"},
        {"fold": {"item": "{{item.id}} {{data.Login.response.token}}"}},
    ],
)
def test_a_secret_is_refused_where_no_placeholder_can_stand_for_it(use):
    load = o.BatchLoop("Load", items=records(1), steps=[post("Post")], **use)
    with Server({"token": TOKEN}) as server:
        flow = flow_to(server, post("Login", text="hi"), load, inputs={"password": "text"})
        assert "Add it in the step that sends them" in flow.run({"password": "open-sesame"}).errors[0].message
    assert not server.requests


@pytest.mark.parametrize("place", ["headers", "query"])
@pytest.mark.parametrize("origin", ["inputs.it", "data.Open.response.value"])
@pytest.mark.parametrize("opening", [{}, {"text": "1", "safe_to_repeat": True}])
def test_a_token_is_a_secret_in_a_header_or_a_query_of_any_name(leaks, place, origin, opening):
    send = post("Send", text="1", **{place: {"Zork": "{{" + origin + "}}"}})
    given = {"it": TOKEN if origin == "inputs.it" else "plain"}
    reply = {} if origin == "inputs.it" else {"value": TOKEN}
    with routed(open=[reply], send=[Answer(400, f"{TOKEN} is over"), {}]) as server:
        flow = flow_to(server, o.Http("Open", url="/open", **opening), send, inputs={"it": "text"})
        assert "*** is over" in flow.run(given).errors[0].message
        assert flow.retry("last", given).status == "succeeded"
    assert TOKEN in f"{server.requests[-1].target} {server.requests[-1].headers}"
    assert leaks(TOKEN) == []


@pytest.mark.parametrize(
    ("name", "field", "value", "step"),
    [
        ("job", "value", TOKEN, {}),
        ("zork", "importId", TOKEN, {}),
        ("zork", "value", TOKEN, {"secret": False}),
        ("zork", "value", "2027-01-02T15:04:57Z", {}),
        ("zork", "value", "ACME_Holdings_FY2027_Q1", {}),
    ],
)
def test_an_id_or_a_code_from_a_write_is_kept_for_a_retry(name, field, value, step):
    send = post("Send", text="2", query={name: "{{data.Open.response." + field + "}}"})
    with routed(open=[{field: value}], send=[400, {}]) as server:
        flow = flow_to(server, post("Open", text="1", **step), send)
        flow.run()
        assert flow.retry("last").status == "succeeded"
    assert [request.path for request in server.requests] == ["/open", "/send", "/send"]


@pytest.mark.parametrize("owner", ["connection", "child's connection", "child's input"])
def test_a_secret_that_is_still_to_be_used_is_never_stored(home, monkeypatch, owner):
    monkeypatch.setenv("LATER", "not-yet-used")
    stored = []

    def look(request):  # This is what a kill would leave.
        stored.append(in_ledger(home, "not-yet-used"))
        return {}

    with routed(read=[{"echo": "not-yet-used"}], create=[{"echo": "not-yet-used"}], look=[look]) as server:
        later = {"later": {"url": server.url, "token": {"env": "LATER"}}}
        child = o.Flow(
            "child",
            connections=later if owner == "child's connection" else {},
            inputs={"word": {"default": {"env": "LATER"}}} if owner == "child's input" else {},
            steps=[o.Log("Say", message="done")],
        )
        steps = [
            get("Read", connection="server"),
            post("Create", text="1", connection="server"),
            post("Look", text="{{data.Create.response.echo}}", connection="server"),
            o.Approval("Ok"),
            o.Call("Child", flow=child),
        ]
        connections = {"server": server.url, **(later if owner == "connection" else {})}
        assert o.Flow("load", connections=connections, steps=steps).run().status == "paused"
    assert (stored, server.requests[-1].text) == ([False], "not-yet-used")
    assert not in_ledger(home, "not-yet-used")


def test_a_connection_that_is_not_used_may_be_unset_or_malformed(monkeypatch):
    monkeypatch.setenv("OTHER_URL", "http://[::1/api")
    other = {"url": {"env": "OTHER_URL"}, "username": {"env": "NO_USER"}, "password": {"env": "NO_PASSWORD"}}
    flow = o.Flow("load", connections={"other": other}, steps=[o.Log("Say", message="hello")])
    assert flow.run().status == "succeeded"
