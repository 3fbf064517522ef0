"""Outside packages, really installed, and used by the command line."""

import hmac
import subprocess
import sys
from pathlib import Path

import pytest
from servers import Answer, Server

import orchestrate
from orchestrate import extend

PLUGIN = Path(__file__).parent / "plugin"
FLOW = """
    inputs: {source: file}
    connections:
      acme: {url: %s, auth: {kind: acme, key: {env: ACME_KEY}}}
    steps:
      - batch_loop: Load
        items: inputs.source.iterator()
        key: item.id
        size: 3
        steps:
          - http: Post
            url: /people
            body: batch
            job: {kind: acme, tickets: /tickets}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--target", folder)
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, PLUGIN], check=True, timeout=300)
    return folder


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    monkeypatch.setenv("ACME_KEY", "k3y-of-acme")


def test_check_and_run_use_an_installed_format_sign_in_and_job(installed, cli, write, home):
    write("people.acme", "id=007|name=Berg\nid=008|name=\nid=009|name=Souza\n")
    script = (
        Answer(202, {"ticket": "T1"}),
        {"state": "queued"},
        {"state": "done", "refused": {"008": "no name"}},
    )
    with Server(*script) as server:
        write("flow.yaml", FLOW % server.url)
        checked = cli("check", "flow.yaml")
        ran = cli("run", "flow.yaml", "--input", "source=people.acme", "--json")

    assert checked.returncode == 0, checked.stderr
    assert (ran.loop["accepted"], ran.loop["rejected"]) == (2, 1)
    assert [request.path for request in server.requests] == ["/people", "/tickets/T1", "/tickets/T1"]
    assert server.requests[0].json[0] == {"id": "007", "name": "Berg"}
    for request in server.requests:
        assert request.headers["X-Acme"] == hmac.new(b"k3y-of-acme", request.body, "sha256").hexdigest()
    assert Path(ran.json["reject_files"][0]).read_text() == "# no name\nid=008|name=\n"
    assert not any(b"k3y-of-acme" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_check_knows_the_options_of_a_plug_in(installed, cli, write):
    write(
        "flow.yaml", (FLOW % "http://127.0.0.1:1").replace("tickets:", "ticketz:").replace("key: {", "kay: {")
    )
    checked = cli("check", "flow.yaml")
    assert checked.returncode == 2
    assert 'Did you mean "tickets"' in checked.stderr
    assert 'Did you mean "key"' in checked.stderr


def test_without_the_package_the_same_flow_is_refused(cli, write):
    checked = cli("check", write("flow.yaml", FLOW % "http://127.0.0.1:1"))
    assert (checked.returncode, 'no kind of job "acme"' in checked.stderr) == (2, True)


@pytest.mark.parametrize("where", [(), ("--cluster", "local")], ids=["here", "on workers"])
def test_an_installed_step_function_and_pager_run(installed, cli, write, where):
    flow = """
        steps:
          - http: Read
            url: %s/people
            paging: {style: acme, items: $.rows, field: id}
          - loop: Each
            items: data.Read.iterator
            steps:
              - words: Name
                text: "{{item.name}}"
            aggregate:
              words: {sum: data.Name.count}
              ids: {list: item.id.masked(1)}
        outputs: {words: data.Each.words, ids: data.Each.ids}
    """
    pages = [{"id": "007", "name": "Ana Berg"}], [{"id": "009", "name": "Souza"}], []
    with Server(*({"rows": rows} for rows in pages)) as server:
        ran = cli("run", write("flow.yaml", flow % server.url), "--json", *where)
    assert ran.json["errors"] == []
    assert ran.json["outputs"] == {"words": 3, "ids": ["**7", "**9"]}
    assert [request.query for request in server.requests] == [{}, {"after": "007"}, {"after": "009"}]


def test_batch_inspect_and_schema_know_the_plug_in(installed, cli, write):
    write("people.dat", "id=007|name=Berg\n")
    assert cli("batch", "people.dat", "--format", "acme", "--json").loop["read"] == 1
    assert cli("inspect", "people.dat", "--format", "acme", "--json").json["records"] == 1
    definitions = cli("schema").json["$defs"]
    assert "text" in definitions["Words"]["properties"]
    assert "field" in definitions["Paging"]["then"]["properties"]


@pytest.mark.parametrize("code", ["import absent_library", "raise SystemExit(0)", "def ("])
def test_a_broken_plug_in_is_named_and_leaves_help_and_history_alone(cli, write, monkeypatch, code):
    site = write("site/broken.py", code).parent
    write("site/broken-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: broken-tools\nVersion: 1\n")
    write("site/broken-1.dist-info/entry_points.txt", "[orchestrate.plugins]\nbroken = broken\n")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")

    checked = cli("check", write("flow.yaml", "steps: []"))
    assert checked.returncode == 2
    assert 'The plug-in "broken" (broken) cannot be loaded' in checked.stderr
    assert "pip uninstall broken-tools" in checked.stderr
    assert cli("run", "--help").returncode == cli("runs").returncode == 0


def test_a_built_in_name_cannot_be_taken():
    class Mine(extend.Options):
        pass

    with pytest.raises(orchestrate.FlowError, match='already a sign-in "oauth"'):
        extend.add_auth("oauth", Mine)
    with pytest.raises(orchestrate.FlowError, match='already a paging style "cursor"'):
        extend.add_pager("cursor", Mine)


def test_the_import_paths_of_the_first_manual_still_work():
    from orchestrate.data import Source, ValuesChunk
    from orchestrate.engine.step import Step
    from orchestrate.expressions.functions import function
    from orchestrate.options import TEMPLATE, option

    assert (Source, ValuesChunk, Step) == (extend.Source, extend.ValuesChunk, extend.Step)
    assert (function, TEMPLATE, option) == (extend.function, extend.TEMPLATE, extend.option)


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_step_that_writes_must_say_so(is_declared):
    queue = []

    class Putting(extend.OutgoingCall):
        destination, retry = "queue://pay", extend.Retry()

        def attempt(self, timeout):
            queue.append(self.body)
            return extend.Attempt(extend.Verdict.DELIVERED)

    class Put(extend.Step):
        writes = is_declared

        def run(self, context):
            (call := Putting()).body = context.current.batch.body
            extend.write(context, call)
            return {}

    load = orchestrate.BatchLoop("Load", items=[1, 2, 3], size=2, steps=[Put("Put")])
    summary = orchestrate.Flow("f", steps=[load]).run()
    assert queue == [b"[1,2]", b"[3]"] * is_declared
    assert is_declared or "`writes = True`" in summary.errors[0].message
