name: approval
description: Pay three invoices at a time, each batch once it has been approved.

inputs:
  source: {type: file, default: payments.csv}

connections:
  bank: {url: {env: BANK_URL}, token: {env: BANK_TOKEN}}

steps:
  - batch_loop: Pay
    items: inputs.source.iterator()
    key: item.id
    size: 3
    sum: item.amount
    fold: {format: json}
    steps:
      # The run ends here with exit code 4. `orchestrate approve RUN` goes on from this batch.
      - approval: Review
        message: Pay {{batch.sum}} in batch {{batch.number}} of {{batch.total}}?
        deadline: 2d
      - http: Post
        url: /api/payments
        body: batch
