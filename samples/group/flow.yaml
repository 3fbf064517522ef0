name: group
description: One file for each department and year, newest year first, with its people in order of name.

inputs:
  source: {type: file, default: bonuses.csv}

steps:
  - batch_loop: Split
    items: inputs.source.iterator()
    group_by:
      - {name: department, value: item.department}
      - {name: year, value: item.year.toNumber(), descending: true}
    sort_by: item.name  # Inside each batch, by the flow's locale: Émile comes before Zoe.
    sum: item.amount
    steps:
      - store: Keep
        document: batch
        title: "{{batch.department}}-{{batch.year}}.csv"
