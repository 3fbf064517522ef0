import json

import pytest
from servers import DROP, Answer, Server

import orchestrate

FLOW = """
name: pay
inputs:
  source: {type: file, default: pay.csv}
connections:
  api: URL
steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    size: 2
    key: item.Id
    sum: item.Pay
    on_failure: continue
    POLICY
    fold:
      format: json
      item: '{"id": "{{item.Id}}", "who": {"name": "{{item.Name}}"}, "pay": {{item.Pay.toNumber()}}}'
    steps:
      - http: Post
        url: /pay
        body: batch
read_back:
  steps:
    - http: Get
      url: /pay
      paging: {style: offset, items: $.data, total: $.total, page_size: 3}
"""
PAY = "Id,Name,Pay\nE1,Ann,1200.50\nE2,Bo,10\nE3,Cy,20\nE4,Di,30\nE5,Ed,40\n"


class Payroll:
    """An API that stores what it is posted, and a flow that loads it."""

    def __init__(self, write):
        self.held, self.refusing, self.losing, self._write = {}, set(), {}, write
        self.server = Server(self._answer)
        write("pay.csv", PAY)

    def _answer(self, request):
        if request.method == "GET":
            start = int(request.query.get("offset", 0))
            return {"total": len(self.held), "data": list(self.held.values())[start : start + 3]}
        records = {record["id"]: record for record in json.loads(request.body)}
        if self.refusing & records.keys():
            return Answer(400, "no")
        is_stored = [self.losing[id] for id in records if id in self.losing]
        if all(is_stored):
            self.held |= {id: record | {"created": "today"} for id, record in records.items()}
        return DROP if is_stored else {}

    def load(self, source=None, policy=""):
        flow = self._write("flow.yaml", FLOW.replace("URL", self.server.url).replace("POLICY", policy))
        return orchestrate.load(flow).run({"source": source} if source else {})


@pytest.fixture
def payroll(write):
    api = Payroll(write)
    with api.server:
        yield api
