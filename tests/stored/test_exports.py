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
