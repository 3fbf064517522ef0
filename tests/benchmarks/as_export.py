"""Jobs A to C as Workday's own builder would export them, in Workday's own expression language."""

import json
import re
import sys

from jobs import COST_CENTER, applicant
from timing import HERE

sys.path.append(str(HERE.parent))
from exports import builder as b

ITEM, BATCH = "data.Load.item", "data.Load.batch"


def _read(function, name):
    return f'{ITEM}.{function}("/wd:Report_Entry/{name}")'


def _applicant():
    names = "wd:Job_Title", "wd:Employee_ID", "wd:First_Name", "wd:Last_Name"
    email = f'{ITEM}.xmlStringWithDefault("/wd:Report_Entry/wd:Email", "")'
    holes = [*(_read("xmlString", name) for name in names), email, _read("xmlString", COST_CENTER)]
    texts = re.split("@", applicant(*"@" * len(holes)))
    parts = [
        part for text, hole in zip(texts, [*holes, '""'], strict=True) for part in (json.dumps(text), hole)
    ]
    return 's"' + "".join(f"${{{part}}}" for part in parts) + '".asXML()'


def write_export(name, job, folder):
    items = f'documents.get(0).iterator("{job.items}")'
    frame = job.loop["fold"]["header"], job.loop["fold"]["footer"]
    fold = b.xml_fold("batch", _applicant() if name == "B" else ITEM, *frame)
    strategy, more, body, after = b.by_size(1000), {}, [], []
    if name == "B":
        more["filter"] = b.some(b.E(f'{_read("stringAtXPath", "wd:Status")} == "Active"'))
    if name == "C":  # Its loop has no sum, so the totals are read from each batch.
        strategy = b.by_group(department=_read("stringAtXPath", "wd:Department"))
        body = [b.values("Read", {"amounts": f'{BATCH}.numbersAtXPath("/Batch/wd:Report_Entry/wd:Amount")'})]
        amounts = "data.Read.amounts"
        cells = (
            f"List.stringList(data.Load.department, {amounts}.size().toString(), {amounts}.sum().toString())"
        )
        more["sorts"] = [
            b.record("SortedBy", value=b.E(_read("numberAtXPath", "wd:Amount")), descending=False)
        ]
        more["locale"] = b.some(b.record("Locale", value=b.E('"C"')))
        more["folds"] = [b.fold("Csv", "totals", cells)]
        heading = '"Department,Count,Total\\n"'
        after = [b.store("totals.csv", f's"${{{heading}}}${{data.Load.totals.toString()}}"')]
    save = b.store("part.xml", BATCH)
    loop = b.batch_loop("Load", items, strategy, [*body, save], batch=fold, **more)
    path = folder / "job.orchestration"
    path.write_text(b.export("job", loop, *after), "utf-8")
    return path
