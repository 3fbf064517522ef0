import base64
import gzip
import stat

import pytest
from loads import posting
from lxml import html
from servers import DROP, Server

import orchestrate as o
from orchestrate.report import write_report

PAY = "id,kind,pay\nE-1,staff,7301\nE-2,agency,7302\nE-3,staff,none\nE-4,staff,7304\nE-5,staff,7305\n"


def text_of(path, section):
    return " ".join(" ".join(html.parse(path).getroot().get_element_by_id(section).itertext()).split())


def everything_in(path):
    """The page, and the data that is packed in it."""
    blocks = html.parse(path).xpath("//script[@type='text/plain']/text()")
    return path.read_text("utf-8") + "".join(gzip.decompress(base64.b64decode(b)).decode() for b in blocks)


@pytest.fixture
def payroll(write):
    with Server(200) as server:
        steps = [o.Http("Post", body="batch"), o.Log("Note", file="paid.csv", row={"pay": "batch.first.pay"})]
        rules = {"key": "item.id", "filter": 'item.kind == "staff"', "size": 2}
        load = o.BatchLoop("Load", items=o.read(write("pay.csv", PAY)), steps=steps, **rules)
        yield o.Flow("payroll", connections={"server": {"url": server.url}}, steps=[load])


def test_both_sums_are_shown_with_every_column(cli, write, tmp_path):
    rules = ("--filter", 'item.kind == "staff"', "--sum", "item.pay", "--skip-invalid", "--size", 1)
    with Server(200, 400, DROP) as server:
        cli("batch", write("pay.csv", PAY), *rules, "--post", server.url, "--continue-on-failure")

    assert cli("report", "last", "--out", "reports/pay.html").returncode == 0

    records = text_of(tmp_path / "reports/pay.html", "records")
    assert "5 read = 1 filtered + 0 dropped + 1 invalid + 3 batched adds up" in records
    assert "3 batched = 1 accepted + 1 rejected + 1 unknown + 0 not sent adds up" in records
    assert "All batched 3 21,910" in records
    verdict = text_of(tmp_path / "reports/pay.html", "verdict")
    assert "1 record unknown, 1 record rejected, 1 record invalid" in verdict


def test_the_evidence_names_the_user_the_destination_and_the_hashes(payroll, tmp_path):
    run = o.Run(payroll.run().run).details

    evidence = text_of(write_report(run.id, tmp_path / "r.html"), "evidence")

    (url,), (digest,) = run.destinations.values(), [run.files[str(tmp_path / "pay.csv")]]
    for fact in (run.id, f"User {run.user}", "Live run", url, run.flow_hash, f"pay.csv {digest}"):
        assert fact in evidence


def test_record_contents_are_left_out_unless_asked_for(payroll, tmp_path):
    run = payroll.run().run

    without = everything_in(write_report(run, tmp_path / "without.html"))
    with_contents = everything_in(write_report(run, tmp_path / "with.html", contents=True))

    assert "E-4" in without
    assert '"7301' not in without
    assert ",staff," not in without
    assert '"7301' in with_contents  # The log file's row.
    assert "E-4,staff,7304" in with_contents


@pytest.mark.parametrize(("how", "said"), [("plan", "A plan does not keep"), ("purge", "has been purged")])
def test_contents_that_are_gone_are_said_to_be(payroll, cli, tmp_path, how, said):
    payroll.plan() if how == "plan" else o.Run(payroll.run().run).purge()

    done = cli("report", "last", "--out", "r.html", "--contents")

    assert done.returncode == 0
    assert said in done.stderr
    assert said in text_of(tmp_path / "r.html", "verdict")
    assert ",staff," not in everything_in(tmp_path / "r.html")


def test_a_plan_says_that_nothing_was_sent(payroll, tmp_path):
    verdict = text_of(write_report(payroll.plan().run, tmp_path / "r.html"), "verdict")

    assert "The plan passed 1 check" in verdict
    assert "Nothing was sent." in verdict


def test_a_run_that_stopped_on_bad_input_has_a_report(cli, write, tmp_path):
    cli("batch", write("pay.csv", PAY), "--sum", "item.pay")

    report = write_report("last", tmp_path / "r.html")

    assert "Stopped before anything was sent" in text_of(report, "verdict")
    assert "record 3" in text_of(report, "problems")


def test_a_write_outside_any_loop_is_in_the_evidence(tmp_path):
    with Server(DROP) as server:
        o.Flow("one", steps=[o.Http("Post", method="POST", url=server.url)]).run()

    report = write_report("last", tmp_path / "r.html")

    assert "Some outcomes are unknown" in text_of(report, "verdict")
    assert "Requests outside the batches (1)" in text_of(report, "evidence")


def test_only_the_owner_can_read_it_even_where_it_replaces_an_open_file(payroll, write):
    old = write("r.html", "old")
    old.chmod(0o666)

    write_report(payroll.plan().run, old)

    assert stat.S_IMODE(old.stat().st_mode) == 0o600
    assert "payroll" in old.read_text("utf-8")


@pytest.mark.parametrize("name", ["pay.csv", "link.html", "other.csv", "folder", "pay.csv/r.html"])
def test_it_replaces_no_source_and_no_other_data(payroll, cli, write, tmp_path, name):
    payroll.plan()
    write("other.csv", PAY)
    (tmp_path / "link.html").symlink_to("pay.csv")
    (tmp_path / "folder").mkdir()

    done = cli("report", "last", "--out", name)

    assert done.returncode == 2
    assert name in done.stderr
    assert [(tmp_path / kept).read_text() for kept in ("pay.csv", "link.html", "other.csv")] == [PAY] * 3


def test_another_home_can_be_named(tmp_path):
    with Server(200) as server:
        run = posting(server, 3, 2).run(home=tmp_path / "home").run

    with pytest.raises(o.FlowError, match="There is no run"):
        write_report(run, tmp_path / "r.html")
    report = write_report(run, tmp_path / "r.html", home=tmp_path / "home")
    assert "3 of 3 records accepted" in text_of(report, "verdict")


def test_a_run_that_is_still_going_is_said_to_be(tmp_path):
    def report_meanwhile(request):
        write_report("last", tmp_path / "r.html")
        return 200

    with Server(report_meanwhile) as server:
        posting(server, 2, 2).run()

    assert "Still running" in text_of(tmp_path / "r.html", "verdict")


def test_a_child_runs_id_is_answered_with_its_parents(samples, tmp_path):
    with o.Sandbox() as sandbox:
        run = o.load(samples / "import-applicants/flow.yaml").run(sandbox=sandbox).run
    (child,) = o.Run(run).batch(1).children

    with pytest.raises(o.FlowError, match=f"its parent, {run}, includes it"):
        write_report(child.id, tmp_path / "r.html")
