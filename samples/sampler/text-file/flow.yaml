name: text-file
description: Keep, recode or delete each line of a fixed-width file, as a map says, and store an audit log.

inputs:
  source: {type: file, default: deductions.txt}

tenant:
  maps:
    codes: {BUS: TRN, OLD: DELETE}

steps:
  - loop: Lines
    items: inputs.source.lines()
    filter: item.trim() != ""
    expect: {at_least: 1}
    steps:
      - values: Line
        set:
          old: item.substring(5, 8)
          new: intsys.mapLookupWithDefault("codes", data.Line.old, data.Line.old)
          edited: s"${item.substring(0, 5)}${data.Line.new}${item.substring(8)}"
    aggregate:
      kept: {text: data.Line.edited, when: data.Line.new != "DELETE"}
      audit:
        when: data.Line.new != data.Line.old
        csv: {Employee: 'item.substring(0, 4)', Was: data.Line.old, Now: data.Line.new}

  - store: Edited
    document: data.Lines.kept
    title: edited.txt
  - store: Audit
    document: data.Lines.audit
    title: audit.csv
