"""Whatever dies, no record is sent twice and none goes unaccounted for."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import psutil
import pytest
from cluster.daemons import Daemons, until
from distributed import get_worker
from loads import ids, messages, posting, records, sent, tally
from servers import STALL, Answer, Server

import orchestrate as o
from orchestrate.cluster import coordinator as coordinating
from orchestrate.cluster.sign_in import SignIns
from orchestrate.cluster.worker import run_pass


def signed_by_the_worker(server, count, **loop):
    """Each request says which process sent it."""
    post = o.Http("Post", url=server.url, body="batch", headers={"Pid": lambda: str(os.getpid())})
    load = o.BatchLoop("Load", items=records(*range(1, count + 1)), size=2, steps=[post], **loop)
    return o.Flow("load", steps=[load])


def test_killing_a_worker_and_then_the_coordinator_doubles_and_loses_nothing(write, cli):
    source = write("people.json", json.dumps(records(*range(1, 41))))
    hold = threading.Event()

    def answer(request):
        if ids(request)[0] in (9, 11) or hold.is_set():  # Two in flight, so one on each worker.
            return STALL
        if ids(request)[0] == 21:
            hold.set()
        return 200

    with Daemons(threads=1) as daemons, Server(answer) as server:
        options = ["--cluster", daemons.address, "--concurrency", "2"]
        command = ["batch", source, "--size", "2", "--post", server.url, "--continue-on-failure", *options]
        with subprocess.Popen([sys.executable, "-m", "orchestrate", *command]) as coordinator:
            try:
                until(lambda: {9, 11} <= {batch[0] for batch in sent(server)})
                daemons.workers[0].kill()
                until(lambda: len(daemons.client.nthreads()) == 1)
                daemons.add_workers()
                until(lambda: 23 in {batch[0] for batch in sent(server)})
            finally:
                coordinator.kill()
        server.script = [200]
        server.stopping.set()  # Frees the workers, which could now send whatever they had left.
        until(lambda: not any(daemons.client.run(lambda dask_worker: len(dask_worker.active_keys)).values()))
        assert len(server.requests) == 12
        resumed = cli("resume", "last", "--json", *options)
    on_the_server = Counter(n for batch in sent(server) for n in batch)
    assert on_the_server == Counter(range(1, 41))
    assert (resumed.returncode, resumed.loop["accepted"], resumed.loop["unknown"]) == (3, 34, 6)
    assert [each.record for each in o.Run("last").records("unknown")] == [9, 10, 11, 12, 23, 24]


def test_the_rerun_of_a_silent_workers_task_finds_its_write_unknown():
    def give_up_on_the_sender(request):
        """It lives on, and gets its reply once the rerun is over."""
        address = next(a for a, pid in pids.items() if pid == int(request.headers["Pid"]))
        os.kill(pids[address], signal.SIGSTOP)
        daemons.client.sync(
            daemons.client.scheduler.unregister, address=address, close=False, stimulus_id="test"
        )
        until(lambda: finished.is_set())
        os.kill(pids[address], signal.SIGCONT)
        return 200

    finished = threading.Event()
    with Daemons() as daemons, Server(200, give_up_on_the_sender, 200) as server:
        pids = daemons.client.run(os.getpid)
        summary = signed_by_the_worker(server, 6, on_failure="continue").run(cluster=daemons.client)
        finished.set()
    assert sent(server) == [[1, 2], [3, 4], [5, 6]]
    assert (summary.status, tally(summary)) == ("unknown", {"accepted": 4, "unknown": 2})


@pytest.mark.parametrize(("effect", "counts"), [("write", {"unknown": 2}), ("read", {"not_sent": 2})])
def test_a_first_try_can_neither_conclude_nor_claim_once_a_rerun_has_begun(daemons, tmp_path, effect, counts):
    def rerun_meanwhile():
        """Starts this task a second time, as Dask would, and then succeeds. The second fails here."""
        if (tmp_path / "begun").exists():
            raise o.Rejected("the rerun")
        (tmp_path / "begun").touch()
        worker = get_worker()
        run_pass(*worker.state.tasks[worker.get_current_task()].run_spec.args)
        (tmp_path / "went on").touch()

    with Server() as server:
        steps = [
            o.Http("Stage", url=f"{server.url}/stage", body="batch"),
            o.Python("Slow", function=rerun_meanwhile, effect=effect),
            o.Http("Commit", url=f"{server.url}/commit", body="batch"),
        ]
        flow = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2), steps=steps)])
        summary = flow.run(cluster=daemons.client)
    assert (tmp_path / "went on").exists()
    assert ([request.path for request in server.requests], tally(summary)) == (["/stage"], counts)


def test_ctrl_c_lets_a_local_workers_request_finish(write):
    def interrupt(request):
        os.killpg(coordinator.pid, signal.SIGINT)
        return Answer(200, delay=1)

    with Server(interrupt, 200) as server:
        options = ["--size", "1", "--post", server.url, "--cluster", "local", "--json"]
        command = [
            sys.executable,
            "-m",
            "orchestrate",
            "batch",
            write("a.json", '[{"a":1},{"a":2}]'),
            *options,
        ]
        coordinator = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        (loop,) = json.loads(coordinator.communicate()[0])["loops"]
    assert (len(server.requests), loop["accepted"], loop["not_sent"]) == (1, 1, 1)


def test_local_workers_do_not_outlive_a_killed_coordinator(write):
    with Server(STALL) as server:
        options = ["--post", server.url, "--cluster", "local"]
        command = [sys.executable, "-m", "orchestrate", "batch", write("a.json", '[{"a":1}]'), *options]
        with subprocess.Popen(command) as coordinator:
            until(lambda: server.requests)
            workers = psutil.Process(coordinator.pid).children()
            coordinator.kill()
    until(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in workers))
    assert workers


def test_losing_the_scheduler_stops_the_run_and_it_can_go_on_without_a_cluster(cli, write):
    def kill_the_scheduler(request):
        daemons.scheduler.kill()
        daemons.scheduler.wait()
        return 200

    with Daemons(workers=1) as daemons, Server(200, kill_the_scheduler, 200) as server:
        source = write("a.json", json.dumps(records(*range(1, 7))))
        first = cli("batch", source, "--size", "2", "--post", server.url, "--cluster", daemons.address)
        resumed = o.resume("last")
    assert (first.returncode, "The cluster was lost" in first.stderr) == (3, True)
    assert (sent(server), tally(resumed)) == ([[1, 2], [3, 4], [5, 6]], {"accepted": 4, "unknown": 2})


def test_with_no_worker_left_the_run_stops_and_a_new_worker_sends_only_the_rest(monkeypatch):
    def kill_the_worker(request):
        daemons.workers[0].kill()
        daemons.workers[0].wait()
        return 200

    monkeypatch.setattr(coordinating, "_WITHOUT_WORKERS", 1)
    with Daemons(workers=1) as daemons, Server(200, kill_the_worker, 200) as server:
        flow = posting(server, 6, 2, on_failure="continue")
        first = flow.run(cluster=daemons.client)
        daemons.add_workers()
        resumed = flow.resume(first.run, cluster=daemons.client)
    assert "Load/2 cannot finish: the cluster has had no workers" in messages(first)
    assert tally(first) == {"accepted": 2, "unknown": 2, "not_sent": 2}
    assert (sent(server), tally(resumed)) == ([[1, 2], [3, 4], [5, 6]], {"accepted": 4, "unknown": 2})


def test_a_batch_that_kills_each_worker_is_named_and_its_write_leaves_once(monkeypatch):
    def die_after_the_second(data):
        if data["Post"]["status"] == 202 and os.getpid() != here:
            os.kill(os.getpid(), signal.SIGKILL)

    here = os.getpid()
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
    with Daemons(workers=2) as daemons, Server(200, 202, 200) as server:
        steps = [
            o.Http("Post", url=server.url, body="batch"),
            o.Python("Die", function=die_after_the_second, effect="none"),
        ]
        load = o.BatchLoop("Load", items=records(*range(1, 7)), size=2, on_failure="continue", steps=steps)
        flow = o.Flow("load", steps=[load])
        first = flow.run(cluster=daemons.client)
        assert not daemons.client.nthreads()
        resumed = flow.resume(first.run)
    assert "Load/2 was running each time that a worker died" in messages(first)
    assert (first.status, tally(first)) == ("failed", {"accepted": 4, "not_sent": 2})
    assert (sent(server), tally(resumed)) == ([[1, 2], [3, 4], [5, 6]], {"accepted": 6})


def test_nobody_waits_for_ever_on_a_try_of_the_password_that_is_never_reported():
    living = {"a", "b"}
    sign_ins = SignIns(lambda: living)
    assert [sign_ins.ask("hr", "a", 0), sign_ins.ask("hr", "b", 60)] == ["try", "try"]
    assert sign_ins.ask("hr", "a", 60) == "wait"
    living.remove("b")
    assert sign_ins.ask("hr", "a", 60) == "try"
