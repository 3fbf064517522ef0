name: size
description: Cut 11 expenses into batches of 3, each between a header and a footer.

inputs:
  source: {type: file, default: expenses.xml}
  size: {type: number, default: 3}

steps:
  - batch_loop: Cut
    items: inputs.source.iterator("/Expenses/Expense")
    size: inputs.size
    sum: item.Amount  # An exact control total, for each batch and for the loop.
    fold:  # With no item template, records are copied as they are.
      header: <Claims batch="{{batch.number}}" of="{{batch.total}}" amount="{{batch.sum}}">
      footer: </Claims>
    steps:
      - store: Keep
        document: batch
