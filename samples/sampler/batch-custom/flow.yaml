name: batch-custom
description: Cut at and after each award of 500, with and without the leading employees, and store four summaries.

inputs:
  source: {type: file, default: ../employees.xml}

steps:
  - batch_loop: AtKeep
    items: &employees inputs.source.iterator("/Employees/Employee")
    break_at: item.Award == 500  # Compared as numbers, so 500.00 matches too.
    fold: &fold
      header: <Batch>
      item: <Worker>{{item.ID}}</Worker>
      footer: </Batch>
    aggregate: &aggregate
      all: {xml: batch, header: <BatchSummary>, footer: </BatchSummary>}
  - store: StoreAtKeep
    document: data.AtKeep.all.beautifyXML(2)
    title: at-keep.xml

  - batch_loop: AtDrop
    items: *employees
    break_at: item.Award == 500
    drop_leading: true
    fold: *fold
    aggregate: *aggregate
  - store: StoreAtDrop
    document: data.AtDrop.all.beautifyXML(2)
    title: at-drop.xml

  - batch_loop: AfterKeep
    items: *employees
    break_after: item.Award == 500
    fold: *fold
    aggregate: *aggregate
  - store: StoreAfterKeep
    document: data.AfterKeep.all.beautifyXML(2)
    title: after-keep.xml

  - batch_loop: AfterDrop
    items: *employees
    break_after: item.Award == 500
    drop_leading: true
    fold: *fold
    aggregate: *aggregate
  - store: StoreAfterDrop
    document: data.AfterDrop.all.beautifyXML(2)
    title: after-drop.xml
