"""What reaches the workers, what stays behind, and what holds across them."""

import os
import time
from base64 import b64encode
from itertools import pairwise
from pathlib import Path

import polars
import psutil
import pytest
import trustme
from cluster.conftest import PASSWORD
from cluster.daemons import Daemons, until
from distributed import Security
from loads import messages, posting, records, sent, tally
from servers import Answer, Server, soap

import orchestrate as o

SIGNED_IN = {"username": "ann", "password": {"env": "LOAD_PASSWORD"}}


def with_connection(server, flow, **connection):
    return o.Flow("load", connections={"server": {"url": server.url, **connection}}, steps=flow.steps)


@pytest.fixture
def traffic(daemons):
    """Gives every call and reply that the scheduler has carried."""

    def listen(dask_scheduler):
        usual = dask_scheduler.plugins["orchestrate"].call
        dask_scheduler.heard = []

        async def call(**given):
            reply = await usual(**given)
            dask_scheduler.heard += [given["message"], reply or b""]
            return reply

        dask_scheduler.handlers["orchestrate_call"] = call

    o.Flow("warm", steps=[o.Wait("Nothing", duration=0)]).run(cluster=daemons.client).raise_for_status()
    daemons.client.run_on_scheduler(listen)
    return lambda: daemons.client.run_on_scheduler(lambda dask_scheduler: b"".join(dask_scheduler.heard))


def test_passes_run_on_both_workers_and_their_results_come_in_order(daemons):
    def work(item):
        time.sleep(0.1)
        return {"pid": os.getpid(), "twice": item * 2}

    aggregate = {name: {"list": f"data.Work.{name}"} for name in ("pid", "twice")}
    step = o.Python("Work", function=work, effect="none")
    loop = o.Loop("Each", items=(n for n in range(8)), steps=[step], aggregate=aggregate)
    flow = o.Flow("sums", steps=[loop], outputs={name: f"data.Each.{name}" for name in aggregate})
    outputs = flow.run(cluster=daemons.address).raise_for_status().outputs
    assert set(outputs["pid"]) == {worker.pid for worker in daemons.workers}
    assert outputs["twice"] == [0, 2, 4, 6, 8, 10, 12, 14]


def test_the_password_is_the_workers_own_and_reaches_neither_scheduler_nor_ledger(daemons, traffic, home):
    basic = b64encode(f"ann:{PASSWORD}".encode()).decode()
    with Server({"echo": PASSWORD}) as server:
        steps = [o.Http("Look"), o.Http("Post", body="batch"), o.Store("Keep", document="data.Post.response")]
        load = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2), size=1, steps=steps)])
        with_connection(server, load, **SIGNED_IN).run(cluster=daemons.client).raise_for_status()
    assert {request.headers["Authorization"] for request in server.requests} == {f"Basic {basic}"}
    seen = traffic() + b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b'{"echo": "***"}' in seen
    assert PASSWORD.encode() not in seen
    assert basic.encode() not in seen


def test_a_result_that_holds_the_password_stays_on_its_worker(daemons, traffic):
    with Server({"echo": PASSWORD}) as server:
        loop = o.Loop("Each", items=[1], steps=[o.Http("Look")], result="data.Look.response")
        summary = with_connection(server, o.Flow("load", steps=[loop]), **SIGNED_IN).run(
            cluster=daemons.client
        )
    assert "no secret leaves a worker" in messages(summary)
    assert PASSWORD.encode() not in traffic()


def test_a_reply_that_holds_the_password_stays_on_the_coordinator(daemons, traffic, monkeypatch):
    monkeypatch.setenv("LOAD_PASSWORD", PASSWORD)
    with Server({"echo": PASSWORD}) as server:
        flow = o.Flow("load", steps=[o.Http("Look"), *posting(server, 1, 1).steps])
        summary = with_connection(server, flow, **SIGNED_IN).run(cluster=daemons.client)
    assert ("no secret is sent to a cluster" in messages(summary), len(server.requests)) == (True, 1)
    assert PASSWORD.encode() not in traffic()


def test_a_wrong_password_is_tried_once_by_all_the_workers_together(daemons):
    with Server(Answer(401, delay=0.5)) as server:
        flow = with_connection(server, posting(server, 8, 1, concurrency=8), **SIGNED_IN)
        summary = flow.run(cluster=daemons.client)
    assert (len(server.requests), tally(summary)) == (1, {"not_sent": 8})
    assert [problem.code for problem in summary.errors] == ["sign_in"]


def test_a_rate_limit_and_retry_after_hold_across_workers(daemons):
    with Server(Answer(429, headers={"Retry-After": "2"}), 200) as server:
        flow = with_connection(server, posting(server, 4, 1, concurrency=4), rate_limit="1/s")
        server.answer = lambda request, usual=server.answer: times.append(time.time()) or usual(request)
        times = []
        assert tally(flow.run(cluster=daemons.client)) == {"accepted": 4}
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert gaps[0] >= 2
    assert sum(gaps) >= 5 - 0.1


def test_a_source_is_shipped_only_as_its_batches(daemons, traffic, write):
    rows = [{"id": n, "mark": "left-out" if n > 2 else "kept"} for n in range(1, 5)]
    inputs = {"file": write("big.csv", "mark\nnever-read\n")}
    with Server() as server:
        post = o.Http("Post", url=server.url, body="batch")
        load = o.BatchLoop("Load", items=rows, filter="item.id <= 2", size=1, steps=[post])
        flow = o.Flow("load", inputs={"file": "file"}, steps=[load])
        flow.run(inputs, cluster=daemons.client).raise_for_status()
    carried = traffic()
    assert [word in carried for word in (b"kept", b"left-out", b"never-read")] == [True, False, False]


def test_what_all_passes_see_goes_to_each_worker_once(daemons, traffic):
    where = o.Python("Where", function=lambda: os.getpid(), effect="none")  # Expressions alone stay at home.
    loop = o.Loop("Each", items=range(12), steps=[where, o.Log("Has", message="{{inputs.table.size()}}")])
    flow = o.Flow("load", inputs={"table": "any"}, steps=[loop])
    flow.run({"table": ["seen-by-all"]}, cluster=daemons.client).raise_for_status()
    assert traffic().count(b"seen-by-all") in (1, 2)


@pytest.mark.parametrize("name", ["rates.csv", "rates.parquet"])
def test_a_file_that_a_body_reads_is_fetched_through_the_coordinator(daemons, tmp_path, name):
    frame = polars.DataFrame({"code": ["EUR", "SEK"]})
    (frame.write_csv if name.endswith("csv") else frame.write_parquet)(tmp_path / name)
    where = o.Python("Where", function=lambda inputs: str(inputs["rates"].path), effect="none")
    inner = o.Loop("Rates", items="inputs.rates.iterator()", aggregate={"codes": {"list": "item.code"}})
    gathered = {"codes": {"list": "data.Rates.codes"}, "paths": {"list": "data.Where.result"}}
    outer = o.Loop("Each", items=[1], steps=[where, inner], aggregate=gathered)
    outputs = {name: f"data.Each.{name}" for name in gathered}
    flow = o.Flow("load", inputs={"rates": "file"}, steps=[outer], outputs=outputs)
    found = flow.run({"rates": tmp_path / name}, cluster=daemons.client).raise_for_status().outputs
    (copy,) = map(Path, found["paths"])
    assert (found["codes"], copy.is_relative_to(daemons.folder)) == ([["EUR", "SEK"]], True)
    until(lambda: not copy.exists())


def test_python_files_wsdls_their_schemas_and_a_childs_files_reach_the_workers(daemons, write, tmp_path):
    class Remover(o.Observer):
        def started(self, run):
            for name in ("code.py", "orders.wsdl", "parts.xsd"):
                (tmp_path / name).unlink()

    for name in ("orders.wsdl", "parts.xsd"):
        write(name, (Path(__file__).parent.parent / "connectors" / name).read_bytes())
    write("code.py", "def shout(inputs):\n    return inputs['note'].text.upper()\n")
    write("note.txt", "hello")
    write(
        "child.yaml",
        """
        name: child
        inputs: {note: {type: file, default: note.txt}}
        steps:
          - {python: Shout, function: "code.py:shout", effect: none}
          - {assert: Heard, that: 'data.Shout.result == "HELLO"'}
          - {soap: Send, wsdl: orders.wsdl, text: '<Nothing/>'}
        """,
    )
    with Server(soap("<ok/>")) as server:
        text = f"""
        name: parent
        connections: {{shop: {server.url}}}
        steps:
          - {{loop: Each, items: "range(0, 1)", steps: [{{trigger: Child, flow: child.yaml}}]}}
        """
        summary = o.load(write("flow.yaml", text)).run(cluster=daemons.client, observer=Remover())
    assert "orders.wsdl: no operation takes the element Nothing" in messages(summary)


def test_local_workers_listen_on_loopback_alone_and_end_with_the_run():
    def addresses(request):
        workers.extend(child for child in psutil.Process().children() if child not in before)
        for process in (psutil.Process(), *workers):
            listening.update(c.laddr.ip for c in process.net_connections() if c.status == "LISTEN")
        return 200

    before, workers, listening = psutil.Process().children(), [], set()
    with Server(addresses) as server:
        assert tally(posting(server, 2, 2).run(cluster="local")) == {"accepted": 2}
    assert (listening, bool(workers)) == ({"127.0.0.1"}, True)
    assert not any(worker.is_running() for worker in workers)


def test_a_cluster_is_reached_over_tls_and_only_with_a_certificate(tmp_path, cli, write, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        member := str(tmp_path / "member.pem")
    )
    security = Security(tls_ca_file=ca, tls_client_cert=member, require_encryption=True)
    tls = ("--protocol", "tls", "--tls-ca-file", ca, "--tls-cert", member)
    with Daemons(workers=1, tls=tls, security=security) as daemons, Server() as server:
        load = ("batch", write("a.json", '[{"id": 1}]'), "--post", server.url, "--cluster", daemons.address)
        assert "no Dask scheduler can be reached" in cli(*load).stderr
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", ca)
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT", member)
        assert cli(*load).returncode == 0
    assert (daemons.address[:6], sent(server)) == ("tls://", [[1]])
