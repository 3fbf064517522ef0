"""A record can hold Workday's largest attachment, and what is larger still is refused."""

import base64
import json

import pytest
from servers import Server, soap

import orchestrate as o
from orchestrate.data import limits
from orchestrate.errors import InputError

WD = 'xmlns="urn:com.workday/bsvc" xmlns:wd="urn:com.workday/bsvc"'
RECEIPT = '<Import_Process_Reference><ID wd:type="WID">abc</ID></Import_Process_Reference>'
COMPLETED = (
    "<Response_Data><Import_Process><Import_Process_Data><Status_Reference>"
    '<ID wd:type="Background_Process_Instance_Status_ID">Completed</ID></Status_Reference>'
    "<Has_Messages>0</Has_Messages></Import_Process_Data></Import_Process></Response_Data>"
)
SOURCES = {
    "a.csv": lambda text: f"id,file\nA,QQ==\nB,{text}\nC,QQ==\n",
    "quoted.csv": lambda text: f'id,file\nB,"{text}"\nA,QQ==\nC,QQ==\n',
    "a.json": lambda text: json.dumps([{"id": id_, "file": text if id_ == "B" else "QQ=="} for id_ in "ABC"]),
    "a.jsonl": lambda text: "".join(
        json.dumps({"id": id_, "file": text if id_ == "B" else "QQ=="}) + "\n" for id_ in "ABC"
    ),
    "a.xml": lambda text: "<R>{}</R>".format(
        "".join(f"<W><id>{id_}</id><file>{text if id_ == 'B' else 'QQ=='}</file></W>" for id_ in "ABC")
    ),
}


@pytest.mark.parametrize("name", ["a.csv", "quoted.csv", "a.json", "a.xml"])
def test_an_attachment_of_30_mb_goes_through_an_import_and_is_polled(write, name):
    encode = base64.encodebytes if name == "quoted.csv" else base64.b64encode
    text = encode(bytes(30 << 20)).decode()
    fold = {
        "header": f"<Import_Applicant_Request {WD}>",
        "item": "<Applicant><ID>{{item.id}}</ID><File>{{item.file}}</File></Applicant>",
        "footer": "</Import_Applicant_Request>",
    }
    steps = [o.Soap("Send", body="batch"), o.AwaitImport("Result", handle="data.Send.handle")]
    loop = o.BatchLoop(
        "Load", items=o.read(write(name, SOURCES[name](text))), key="item.id", fold=fold, steps=steps
    )
    receipt = soap(f"<Put_Import_Process_Response {WD}>{RECEIPT}</Put_Import_Process_Response>")
    done = soap(f"<Get_Import_Processes_Response {WD}>{COMPLETED}</Get_Import_Processes_Response>")
    with Server(receipt, done) as server:
        tenant = {"url": f"{server.url}/ccx/service/acme/Recruiting/v44.1"}
        summary = o.Flow("Import", connections={"tenant": tenant}, steps=[loop]).run()
    assert [record.outcome for record in o.Run(summary.run).records()] == ["accepted"] * 3, str(summary)
    is_whole = f"<File>{text}</File>" in server.requests[0].text
    assert is_whole
    assert "Get_Import_Processes_Request" in server.requests[1].text


@pytest.mark.parametrize("name", SOURCES)
def test_a_record_past_the_limit_is_refused(write, name):
    with pytest.raises(InputError, match="limit of 64 MB"):
        list(o.read(write(name, SOURCES[name]("x" * (limits.MAX_RECORD_BYTES + (3 << 20))))))


@pytest.mark.parametrize("path", ["/R/W", "/R/W[last()]", None])
@pytest.mark.parametrize("size", [1, 11_000_000])
def test_nesting_is_limited_beside_a_long_text_too(write, path, size):
    def nested(levels):
        inner = "<a>" * (levels - 2) + "</a>" * (levels - 2)
        return write("a.xml", f"<R><W><b>{'x' * size}</b>{inner}</W><W><b/></W></R>")

    assert list(o.read(nested(256), path))
    with pytest.raises(InputError, match="256 levels"):
        list(o.read(nested(257), path))
