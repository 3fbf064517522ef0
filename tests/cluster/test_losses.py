"""Whatever dies, no record is sent twice and none goes unaccounted for."""

import os
import signal
import subprocess
import sys
import threading
from collections import Counter

from cluster.daemons import Daemons, until
from loads import ids, messages, records, sent, tally
from servers import STALL, Server

import orchestrate as o


def signed_by_the_worker(server, count, **loop):
    """Each request says which process sent it."""
    post = o.Http("Post", url=server.url, body="batch", headers={"Pid": lambda: str(os.getpid())})
    load = o.BatchLoop("Load", items=records(*range(1, count + 1)), size=2, steps=[post], **loop)
    return o.Flow("load", steps=[load])


def test_killing_a_worker_and_then_the_coordinator_doubles_and_loses_nothing(write, cli):
    source = write("people.json", str([{"id": n} for n in range(1, 41)]).replace("'", '"'))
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


def test_a_rerun_finds_the_write_unknown_and_the_first_try_is_heard_no_more():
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


def test_a_first_try_that_is_still_connected_cannot_claim_once_a_rerun_has_begun(daemons, tmp_path):
    def rerun_meanwhile(batch):
        """Starts this task a second time, as Dask would, and goes on when that one has sent."""
        from distributed import get_worker

        from orchestrate.engine.cluster.worker import run_pass

        worker = get_worker()
        if not (tmp_path / "begun").exists():
            (tmp_path / "begun").touch()
            task = worker.state.tasks[worker.get_current_task()]
            run_pass(*task.run_spec.args)
            (tmp_path / "zombie went on").touch()

    with Server() as server:
        steps = [
            o.Http("Stage", url=f"{server.url}/stage", body="batch"),
            o.Python("Slow", function=rerun_meanwhile, effect="read"),
            o.Http("Commit", url=f"{server.url}/commit", body="batch", safe_to_repeat=True),
        ]
        flow = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2), steps=steps)])
        summary = flow.run(cluster=daemons.client)
    assert (tmp_path / "zombie went on").exists()
    assert [request.path for request in server.requests] == ["/stage", "/commit"]
    assert (summary.status, tally(summary)) == ("succeeded", {"accepted": 2})


def test_losing_the_scheduler_stops_the_run_and_it_can_go_on_without_a_cluster():
    def kill_the_scheduler(request):
        daemons.scheduler.kill()
        daemons.scheduler.wait()
        return 200

    with Daemons(workers=1) as daemons, Server(200, kill_the_scheduler, 200) as server:
        flow = signed_by_the_worker(server, 6)
        first = flow.run(cluster=daemons.address)
        resumed = flow.resume(first.run)
    assert "The cluster was lost" in messages(first)
    assert (sent(server), tally(resumed)) == ([[1, 2], [3, 4], [5, 6]], {"accepted": 4, "unknown": 2})
