"""The conversion sample, from the client's draft to two tenants."""

import shutil

import openpyxl
from servers import sign_in_to

import orchestrate
from orchestrate.sandbox import Sandbox


def correct(path, **corrections):
    book = openpyxl.load_workbook(path)
    for cell in (cell for sheet in book for row in sheet.iter_rows() for cell in row):
        cell.value = corrections.get(cell.value, cell.value)
    book.save(path)


def stages(summary):
    return [(stage.status, stage.unchanged, stage.accepted, stage.failed) for stage in summary.stages]


def held(sandbox):
    """Each person's emails with their usages, and streets."""
    return {
        id_: (
            [
                (email.findtext("{*}Email_Address"), email.findtext("{*}Usage_Reference/{*}ID"))
                for email in person.iterfind("{*}Email_Data")
            ],
            [line.text for line in person.iterfind("{*}Address_Data/{*}Address_Line")],
        )
        for id_, person in sandbox.records("Person").items()
    }


def in_the_workbook(path, work):
    book = {sheet.title: list(sheet.values)[1:] for sheet in openpyxl.load_workbook(path)}
    usages = {"Home": "HOME", "Work": work}
    return {
        id_: (
            [(email, usages[kind]) for owner, email, kind, _ in book["Emails"] if owner == id_],
            [row[2] for row in book["Addresses"] if row[0] == id_],
        )
        for id_, *_ in book["People"]
    }


def test_a_workbook_is_checked_loaded_corrected_refreshed_and_loaded_elsewhere(
    samples, tmp_path, monkeypatch, cli
):
    folder = shutil.copytree(samples / "conversion", tmp_path / "conversion")
    draft, clean = folder / "draft.xlsx", folder / "workbook.xlsx"
    serving = {"wsdl": [folder / "Conversion.wsdl"], "references": folder / "references.csv"}
    with Sandbox(**serving) as test, Sandbox(**serving) as gold:
        sign_in_to(test, monkeypatch)
        monkeypatch.setenv("GOLD_URL", gold.url)
        flow = orchestrate.load(folder / "flow.yaml")

        def run(workbook, env="test", **options):
            return flow.run({"workbook": str(workbook)}, env=env, **options)

        checked = cli("plan", folder / "flow.yaml", "--input", f"workbook={draft}", "--check-references")
        said = checked.stdout + checked.stderr
        assert checked.returncode != 0
        assert [id_ for id_ in ("Standard_73", "CHAUFFEUR", "CLARK", "OSLO", "YHZ") if id_ not in said] == [
            "YHZ"
        ]
        assert test.records("Location") == {}

        assert stages(run(draft)) == [("stopped", 0, 2, 1), ("not started", 0, 0, 0)]
        assert held(test) == {}

        correct(draft, Standard_73="Standard_37")
        second = run(draft)
        assert stages(second) == [("done", 2, 1, 0), ("stopped", 0, 6, 6)]
        assert [cause.count for cause in second.causes] == [4, 2]

        (rejects,) = second.reject_files
        correct(rejects, CHAUFFEUR="DRIVER", CLARK="CLERK", OSLO="OSL")
        assert stages(run(rejects)) == [("done", 0, 0, 0), ("done", 0, 6, 0)]
        assert held(test) == in_the_workbook(clean, "WORK")
        assert stages(run(clean)) == [("done", 3, 0, 0), ("done", 12, 0, 0)]

        test.refresh()
        assert cli("forget", "test", "--yes").returncode == 0
        assert stages(run(clean)) == [("done", 0, 3, 0), ("done", 0, 12, 0)]
        assert held(test) == in_the_workbook(clean, "WORK")

        assert run(clean, "gold", confirm="gold").status == "succeeded"
        assert held(gold) == in_the_workbook(clean, "BUSINESS")
        assert sorted(gold.records("Location")) == ["LIS", "OSL", "YHZ"]
