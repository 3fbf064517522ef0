name: custom
description: Cut seven stops at the depot, which is the fifth, in each of the four ways.

inputs:
  source: {type: file, default: stops.json}

steps:
  - batch_loop: At  # [1 2 3 4] [5 6 7]
    items: inputs.source.iterator("$.stops[*]")
    break_at: item.depot
    fold: &numbers {item: "{{item.stop}}", format: json}
    aggregate: &batches
      batches: {json: batch}

  - batch_loop: AtDropLeading  # [5 6 7]
    items: inputs.source.iterator("$.stops[*]")
    break_at: item.depot
    drop_leading: true
    fold: *numbers
    aggregate: *batches

  - batch_loop: After  # [1 2 3 4 5] [6 7]
    items: inputs.source.iterator("$.stops[*]")
    break_after: item.depot
    fold: *numbers
    aggregate: *batches

  - batch_loop: AfterDropLeading  # [6 7]
    items: inputs.source.iterator("$.stops[*]")
    break_after: item.depot
    drop_leading: true
    fold: *numbers
    aggregate: *batches

outputs:
  at: data.At.batches
  atDropLeading: data.AtDropLeading.batches
  after: data.After.batches
  afterDropLeading: data.AfterDropLeading.batches
