name: batch-size
description: Wrap every four employees in a Batch element, and store all the batches as one summary.

inputs:
  source: {type: file, default: ../employees.xml}

steps:
  - batch_loop: BySize  # A loop needs no steps to aggregate.
    items: inputs.source.iterator("/Employees/Employee")
    size: 4
    fold:
      header: <Batch>
      item: <Worker>{{item.Name}}</Worker>
      footer: </Batch>
    aggregate:
      all: {xml: batch, header: <BatchSummary>, footer: </BatchSummary>}

  - store: Summary
    document: data.BySize.all.beautifyXML(2)
    title: output.xml
