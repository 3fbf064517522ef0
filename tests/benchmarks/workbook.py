"""A workbook of the benchmark's records, batched as CSV, against python-calamine merely reading its sheet."""

import csv
import sys
from datetime import date

import xlsxwriter
from timing import ORCHESTRATE, OUT, Contender, report

FEW_COLUMNS = ("Employee_ID", "First_Name", "Last_Name", "Hire_Date", "Department", "Amount")
READ = (
    "import sys, python_calamine as c; "
    "c.CalamineWorkbook.from_path(sys.argv[1]).get_sheet_by_index(0).to_python()"
)


def write(table, path):
    """With number cells for the amounts and date cells for the dates."""
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet, money = book.add_worksheet(), book.add_format({"num_format": "#,##0.00"})
        with open(table, encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            sheet.write_row(0, 0, names := next(rows))
            for number, row in enumerate(rows, 1):
                for at, (name, cell) in enumerate(zip(names, row, strict=True)):
                    if name == "Amount":
                        sheet.write_number(number, at, float(cell), money)
                    elif name == "Hire_Date":
                        sheet.write_datetime(number, at, date.fromisoformat(cell))
                    elif cell:
                        sheet.write_string(number, at, cell)


def narrowed(table, path):
    """Starting up weighs more on a sheet with few columns."""
    with (
        open(table, encoding="utf-8", newline="") as file,
        open(path, "w", encoding="utf-8", newline="") as out,
    ):
        rows = csv.DictWriter(out, FEW_COLUMNS, extrasaction="ignore", lineterminator="\n")
        rows.writeheader()
        rows.writerows(csv.DictReader(file))
    return path


def run(bench, table, records):
    _race(bench, table, f"A workbook, {records:,} rows of 15 columns")
    few = narrowed(table, bench.folder / "narrow.csv")
    _race(bench, few, f"A workbook, {records:,} rows of {len(FEW_COLUMNS)} columns")


def _race(bench, table, title):
    """The peer writes nothing, so our batches are compared with those that we cut from the CSV."""
    write(table, path := bench.folder / "report.xlsx")
    from_csv, ours = ([*ORCHESTRATE, "batch", file, "--size", "1000", "--out", OUT] for file in (table, path))
    peer = Contender("`python-calamine`", [sys.executable, "-c", READ, path], is_peer=True, writes=False)
    contenders = [Contender("The same rows as CSV", from_csv), Contender("Command line", ours), peer]
    report(title, bench.race(contenders))
