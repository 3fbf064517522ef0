"""A path gives the same in a batch, which may not be parsed for it, as in a document of those bytes."""

import pytest

import orchestrate
from orchestrate import Document

ROOT = '<B xmlns:w="urn:w" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">'
RECORDS = [
    "<r n='1'><v>1</v></r>",
    "<r n='a&amp;b'><v>a&lt;b</v><w:v>2</w:v></r>",
    "<r><v/></r>",
    "<r><v></v></r>",
    "<r><v xsi:nil='true'></v></r>",
    "<r><v>1</v><v>2</v></r>",
    "<r><v><x>1</x></v></r>",
    "<r><v><![CDATA[<3]]></v></r>",
    "<r xmlns='urn:d'><v>1</v></r>",
    "<r xmlns:w='urn:other'><w:v>1</w:v></r>",
    "<r><v>1</v></r><r><v>2</v></r>",
    "<r><v>1</v></r>tail",
    "<other><v>1</v></other>",
    "text",
]
PATHS = [
    "/B/r/v",
    "/B/r/w:v",
    "/B/r/@n",
    "/B/*/v",
    "/B/r[2]/v",
    "/B/r/v[1]",
    "/B/r//v",
    "/C/r/v",
    "//v",
    "r/v",
]


@pytest.mark.parametrize("dialect", ["standard", "workday"])
@pytest.mark.parametrize("more", ["", "<r><v>in the header</v></r>"])
def test_every_leaf_of_a_batch_is_as_in_its_document(dialect, more):
    def leaves(items, of, **options):
        paths = {f"at{n}": f'{of}.stringsAtXPath("{path}")' for n, path in enumerate(PATHS)}
        found, kind = [], orchestrate.BatchLoop if options else orchestrate.Loop
        keep = orchestrate.Python(
            "Keep", function=lambda data: found.append(dict(data["Read"])), effect="read"
        )
        loop = kind("Each", items=items, steps=[orchestrate.Values("Read", set=paths), keep], **options)
        orchestrate.Flow("f", dialect=dialect, steps=[loop]).run().raise_for_status()
        [read] = found
        return read

    for at, record in enumerate(RECORDS):
        header = f"{ROOT[:-1]} case='{at}'>{more}"
        fold = {"format": "xml", "header": header, "item": "{{item.raw()}}", "footer": "</B>"}
        whole = Document(f"{header}{record * 2}</B>", "xml")
        assert leaves([record] * 2, "batch", fold=fold) == leaves([whole], "item"), record
