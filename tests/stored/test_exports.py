import pytest
from exports import builder as b
from exports.builder import E
from servers import Server

import orchestrate as o


def test_an_export_that_the_release_left_unfinished_is_retried(python, write):
    with Server({}, 422, {}) as server:
        send = b.request("Send", f'"{server.url}"', b.existing("documents.get(0)"), "SendHttpRequest")
        write("Main_Handler.orchestration", b.export("Handler", send, b.message("Say", '"sent"')))
        write("tenant.yaml", "integrations: {UP: Main_Handler.orchestration}")
        one = b.template("One", "<n>{{data.Make.item}}</n>")
        make = b.loop("Make", "range(1, 4)", [one], [b.xml_fold("all", "data.One.message", "<r>", "</r>")])
        child = b.trigger("Child", '"UP"', "data.Load.batch", "load.xml", "Load")
        post = b.request("Post", f'"{server.url}"', b.existing("data.Load.batch"), "SendHttpRequest")
        choice = b.branch("Some", {"true": [b.check("Fine", "true"), post]}, [child])
        load = b.batch_loop("Load", 'data.Make.all.iterator("/*/*")', b.by_size(2), [choice])
        keep = b.store("done.txt", "data.Setup.word", attachToIntegrationEvent=E("false"))
        export = write(
            "Main.orchestration", b.export("Main", b.values("Setup", {"word": '"a"'}), make, load, keep)
        )
        old = python("-m", "orchestrate", "run", export, "--json", released=True)
        assert (old["status"], len(server.requests)) == ("failed", 2)

        assert o.retry(old["run"]).status == "succeeded"
        assert [request.text.count("<n>") for request in server.requests] == [2, 1, 1]


@pytest.mark.parametrize("more", [{}, {"sparkle": True}])
def test_a_run_goes_on_with_the_translation_that_it_began_with(python, write, more):
    with Server({}, 422, {}) as server:
        batch = b.text_fold("batch", "data.Load.item", header="N")
        post = b.request("Post", f'"{server.url}"', b.existing("data.Load.batch"), "SendHttpRequest", **more)
        load = b.batch_loop("Load", "range(1, 4)", b.by_size(2), [post], batch=batch)
        formats = {"F": b.record("CsvFormat", hasHeader=True, escapeChar="/")}
        export = write("Main.orchestration", b.export("Main", load, csvFormats=formats))
        old = python("-m", "orchestrate", "run", export, "--json", released=True)

        assert o.retry(old["run"]).status == "succeeded"
        assert [request.text for request in server.requests] == ["N1\n2", "N3", "N3"]


def test_a_label_that_two_providers_share_stays_one_input_for_a_run_that_began_so(python, write):
    with Server(422, {}) as server:
        body = b.existing('lp.stringParam("In", "Host") + lp.simpleData("Out", "Host")')
        export = write(
            "Main.orchestration",
            b.export("Main", b.request("Post", f'"{server.url}"', body, "SendHttpRequest")),
        )
        write("tenant.yaml", "parameters: {Host: a}")
        old = python("-m", "orchestrate", "run", export, "--json", released=True)

        assert o.retry(old["run"]).status == "succeeded"
        assert [request.text for request in server.requests] == ["aa", "aa"]
