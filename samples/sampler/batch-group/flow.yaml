name: batch-group
description: Add up the awards of each office, and store one line for each.

inputs:
  source: {type: file, default: ../employees.xml}

steps:
  - batch_loop: ByOffice
    items: inputs.source.iterator("/Employees/Employee")
    group_by: {name: office, value: item.Office}
    sum: item.Award
    steps:
      - template: Line
        text: <Office name="{{batch.office}}" people="{{batch.count}}">{{batch.sum.format("0.00")}}</Office>
    aggregate:
      all: {xml: data.Line.message, header: <Awards>, footer: </Awards>}

  - store: Summary
    document: data.ByOffice.all.beautifyXML(2)
    title: output.xml
