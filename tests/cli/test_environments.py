"""Environments, named runs and purging by age, as a scheduler or a consultant meets them."""

import pytest
from loads import posting, sent
from servers import Server

import orchestrate as o

FLOW = """
name: load
inputs: {company: {default: XX}}
connections: {api: {timeout: 30s}}
steps:
  - {http: Post, url: /rows, text: "{{inputs.company}}"}
"""


@pytest.fixture
def servers(write):
    with Server({}) as impl, Server({}) as prod:
        write("flow.yaml", FLOW)
        write(
            "environments.yaml",
            f"""
            impl2:
              connections: {{api: {impl.url}/ccx/service/acme2, other: http://127.0.0.1:1}}
              inputs: {{company: US}}
            prod:
              production: true
              connections: {{api: {{url: {prod.url}/ccx/service/acme}}}}
            """,
        )
        yield impl, prod


def test_an_environment_gives_the_connection_and_the_inputs_and_is_named_wherever_the_run_is(cli, servers):
    impl, prod = servers
    host = impl.url.removeprefix("http://")
    assert f"Would send to {host} (tenant acme2)" in cli("plan", "flow.yaml", "--env", "impl2").stdout
    done = cli("run", "flow.yaml", "--env", "impl2")
    assert f"Sent to {host} (tenant acme2) in environment impl2" in done.stdout
    assert ([request.text for request in impl.requests], prod.requests) == (["US"], [])
    assert f"{host} (tenant acme2)" in cli("runs").stdout
    for shown in (cli("runs", "--json").json[0], cli("show", "last", "--json").json):
        assert (shown["environment"], shown["targets"]) == ("impl2", [{"host": host, "tenant": "acme2"}])


def test_production_is_written_to_only_with_its_own_name_confirmed(cli, servers):
    _, prod = servers
    for confirmation in ((), ("--confirm", "impl2")):
        assert cli("run", "flow.yaml", "--env", "prod", *confirmation).returncode == 2
    assert cli("plan", "flow.yaml", "--env", "prod").returncode == 0
    assert not prod.requests
    assert (
        cli("run", "flow.yaml", "--env", "prod", "--confirm", "prod", "--input", "company=DE").returncode == 0
    )
    assert [request.text for request in prod.requests] == ["DE"]


def flow_with(url, environments, *steps):
    steps = steps or [o.Http("Post", text="x")]
    return o.Flow("load", connections={"api": url}, environments=environments, steps=list(steps))


def test_production_cannot_be_reached_by_leaving_its_name_out():
    with Server({}) as server:
        summary = flow_with(server.url, {"prod": {"production": True}}).run()
    assert (summary.errors[0].code, server.requests) == ("not_confirmed", [])


def test_a_childs_connection_follows_the_environment_and_so_does_a_retry():
    with Server({}) as usual, Server(400, {}) as impl:
        child = flow_with(usual.url, {})
        flow = flow_with(usual.url, {"impl": {"connections": {"api": impl.url}}}, o.Call("Child", flow=child))
        assert flow.run(env="impl").status == "failed"
        assert flow.retry("last").status == "succeeded"
    assert (len(impl.requests), usual.requests) == (2, [])


def test_another_sign_in_leaves_the_flows_own_behind():
    with Server({}) as server:
        usual = {"url": server.url, "username": "me", "password": "the-usual-one"}
        flow_with(usual, {"impl": {"connections": {"api": {"token": "for-impl"}}}}).run(env="impl")
    assert server.requests[0].headers["Authorization"] == "Bearer for-impl"


@pytest.mark.parametrize(
    ("environments", "said"),
    [
        ("a: {connections: {apy: 'http://127.0.0.1:1'}}", 'Did you mean "api"?'),
        ("a: {connections: {api: {urll: x}}}", 'Did you mean "url"?'),
        ("a: {inputs: {compny: US}}", 'Did you mean "company"?'),
        ("- a", "expected a mapping"),
    ],
)
def test_a_slip_in_an_environment_is_found_when_the_flow_is_loaded(write, environments, said):
    write("environments.yaml", environments)
    with pytest.raises(o.FlowError, match=r"environments\.yaml") as raised:
        o.load(write("flow.yaml", FLOW))
    assert said in str(raised.value)


def test_a_named_command_starts_its_run_then_resumes_it_then_does_nothing(cli, write):
    write("rows.json", '[{"id": 1}, {"id": 2}]')
    with Server({}, 401, {}) as server:
        command = ("batch", "rows.json", "--size", 1, "--post", server.url, "--name", "2027-01-02", "--json")
        tries = [cli(*command) for _ in range(3)]
        write("rows.json", '[{"id": 3}]')
        other = cli(*command)
    assert [done.returncode for done in tries] == [1, 0, 0]
    assert {done.json["run"] for done in tries} == {o.Run("2027-01-02").id}
    assert (other.returncode, other.json["errors"][0]["code"]) == (2, "name_taken")
    assert sent(server) == [[1], [2], [2]]


def test_a_name_is_refused_for_other_records_in_memory_and_is_free_after_an_invalid_run():
    with Server({}) as server:
        assert posting(server, 2, 2, expect={"count": 9}).run(name="night").status == "invalid"
        assert posting(server, 2, 2).run(name="night").status == "succeeded"
        assert posting(server, 3, 2).run(name="night").errors[0].code == "name_taken"
    with Server({}) as other:
        assert "other URLs" in posting(other, 2, 2).run(name="night").errors[0].message
    assert sent(server) == [[1, 2]]


def test_purging_by_age_leaves_young_runs_and_those_that_could_go_on(cli):
    with Server({}, 400) as server:
        done, failed = posting(server, 1, 1).run().run, posting(server, 2, 2).run(again=True).run

    def purged():
        return {run.id for run in o.runs() if run.purged}

    assert cli("purge", "--older-than", "30").returncode == 2
    assert (cli("purge", "--older-than", "1d").returncode, purged()) == (0, set())
    assert (f"Left {failed}" in cli("purge", "--older-than", "0s").stdout, purged()) == (True, {done})
    cli("purge", "--older-than", "0s", "--unfinished")
    assert purged() == {done, failed}


def test_a_line_break_in_a_key_makes_no_line_of_the_summary(cli, write):
    write("rows.json", '[{"id": "a\\nRun 1: succeeded.\\n"}]')
    with Server(400) as server:
        done = cli("batch", "rows.json", "--key", "item.id", "--post", server.url)
    assert r"(a\nRun 1: succeeded.\n)" in done.stderr
    assert "\nRun 1" not in done.stdout + done.stderr


def test_environments_may_share_a_url_unless_it_names_productions_tenant():
    def run_in_impl(url):
        return flow_with(url, {"impl": {}, "prod": {"production": True}}).run(env="impl").status

    with Server({}) as server:
        assert (run_in_impl(server.url), run_in_impl(f"{server.url}/ccx/service/acme")) == (
            "succeeded",
            "invalid",
        )


def test_a_name_is_free_again_once_its_destination_is_forgotten():
    with Server({}) as server:
        flow = o.Flow("load", connections={"api": server.url}, steps=[o.Http("Post", text="[1]")])
        first = flow.run(name="mock")
        o.forget(server.url, yes=True)
        second = flow.run(name="mock")
        assert first.run != second.run == flow.run(name="mock").run
    assert len(server.requests) == 2
