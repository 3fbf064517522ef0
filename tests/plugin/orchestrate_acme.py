"""One of each thing that a plug-in can add."""

import hmac
from urllib.parse import urljoin

from orchestrate import Document, extend
from orchestrate.extend import Judgement, Outcome, option


class Pairs(extend.DocumentSource):
    def numbered_records(self):
        for number, line in enumerate(self.document.text.splitlines(), 1):
            if not line.startswith("#"):
                yield number, dict(pair.split("=") for pair in line.split("|"))


class AcmeFormat(extend.Format):
    name, extensions, media_types = "acme", [".acme"], ["text/x-acme"]

    def read(self, document, items):
        return Pairs(document)

    def write_rejects(self, layout, rejects):
        lines = (f"# {why}\n{'|'.join(map('='.join, record.items()))}\n" for record, _, why in rejects)
        return Document("".join(lines), "acme")


class AcmeAuth(extend.Options):
    key = option(extend.SECRET, "The signing key.")

    def sign(self, request, token):
        signature = hmac.new(self.key.value().encode(), request.body, "sha256").hexdigest()
        return request.with_headers({"X-Acme": signature})


class AcmeJob(extend.JobOptions, kind="acme"):
    tickets = option(extend.TEXT, "Where tickets are read.")

    def receipt(self, request, reply, record_count, scope):
        return extend.Receipt(reply.document["ticket"]) if reply.status == 202 else None

    def poll(self, job):
        ticket = job.fetch(
            extend.Request("GET", urljoin(job.url, f"{self.tickets}/{job.receipt.id}"))
        ).document
        if ticket["state"] != "done":
            return ticket["state"]
        refused = {
            job.keys.index(key): (Outcome.REJECTED, why) for key, why in ticket.tree["refused"].items()
        }
        return extend.JobResult(Judgement(Outcome.ACCEPTED, basis="ticket", exceptions=refused))


class AcmePager(extend.Options, extend.Pager):
    field = option(extend.TEXT, "The field that orders the records.")

    def after(self, page):
        if not page.records:
            return None
        return page.request.sent_to(
            extend.with_query(page.request.url, {"after": page.records[-1][self.field]})
        )


class Words(extend.Step, keyword="words"):
    """Count the words of a text."""

    text = option(extend.TEMPLATE, "The text.")

    def output_names(self):
        return {"count"}

    def run(self, context):
        return {"count": len(self.text.render(context.scope, "text").split())}


@extend.function("String.masked(shown: Whole)")
def masked(text, shown):
    """With stars for all but the last characters."""
    return text[len(text) - shown :].rjust(len(text), "*")


def register():
    extend.add_format(AcmeFormat())
    extend.add_auth("acme", AcmeAuth)
    extend.add_pager("acme", AcmePager)
