"""Fixed-width formats that an export defines itself."""

import pytest
from exports import builder as b
from exports.builder import E

import orchestrate

ROWS = 'documents.get().asCSV(resource.fixedWidthFormat("W")).iterator()'
LISTED = b.loop("L", ROWS, folds=[b.text_fold("all", 'data.L.item.toStringList().mkString("|")')])
READ = LISTED, b.store("out.txt", "data.L.all")


def formats(has_header=False, **size):
    columns = [
        b.record(
            "FixedWidthColumn", index=1, columnName="size", **size or {"width": 4, "alignment": "RIGHT"}
        ),
        b.record("FixedWidthColumn", index=0, columnName="code", type="String", isRequired=False, length=3),
    ]
    format = b.record("FixedWidthFormat", nameProp="Wide", hasHeader=has_header, columns=columns)
    return {"fixedWidthFormats": {"W": format}}


def written(size):
    values = {"code": b.some(E('"é"')), "size": b.some(E(size))}
    fold = b.fold("FormattedFixedWidth", "all", fixedWidthFormatRef="W", values=values)
    return b.loop("L", "range(9, 11)", folds=[fold]), b.store("out.txt", "data.L.all")


def test_a_file_is_read_by_the_exports_own_format_which_a_warning_spells_out(run, write):
    given = {"document": write("in.txt", "codsize\nAB   12\nC     3\n")}
    ran = run(b.export("Main", *READ, **formats(has_header=True)), given)
    assert ran.text("out.txt") == "AB|12\nC|3"
    assert 'code 3 wide at the left, padded with " ", size 4' in dict(ran.summary.warnings)["inferred_format"]


def test_a_fold_writes_by_it(run):
    wide = formats(has_header=True, width=4, alignment="ALIGN_RIGHT", padChar="0")
    ran = run(b.export("Main", *written("data.L.item.toString()"), **wide))
    assert ran.text("out.txt") == "codsize\né  0009\né  0010\n"


def test_a_value_that_is_too_long_is_not_cut(write):
    flow = orchestrate.load(write("Main.orchestration", b.export("Main", *written('"12345"'), **formats())))
    assert "its width is 4" in flow.run().errors[0].message


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"width": 4, "startsAt": 9}, '"startsAt" of FixedWidthColumn'),
        ({"span": 4}, '"size" has no width'),
        ({"width": 4, "alignment": "CENTER"}, '"CENTER" is not known'),
    ],
)
def test_what_is_not_known_of_a_format_is_refused(mistakes, fields, named):
    assert named in mistakes(b.export("Main", *READ, **formats(**fields)))[0]


def test_a_layout_in_the_tenant_file_takes_its_place(run, write):
    write("layout.yaml", "detail:\n  - {name: code, width: 1}\n  - {name: size, width: 2}\n")
    write("tenant.yaml", "fixed_width_formats: {W: layout.yaml}")
    ran = run(b.export("Main", *READ, **formats(span=4)), {"document": write("in.txt", "A12\n")})
    assert ran.text("out.txt") == "A|12"
