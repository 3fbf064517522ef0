name: import
description: Make up applicants, hand each batch to a child, and then check on each import.

inputs:
  count: {type: number, default: 250}

connections:
  workday:
    url: {env: WORKDAY_URL}
    username: {env: WORKDAY_USERNAME}
    password: {env: WORKDAY_PASSWORD}

steps:
  - batch_loop: Send
    items: range(1, inputs.count + 1)
    size: 100
    fold:
      header: <wd:Import_Applicant_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0">
      item: {file: applicant.xml}
      footer: </wd:Import_Applicant_Request>
    steps:
      - trigger: Handler
        flow: handler.yaml
        document: {document: batch, labels: '"applicants"'}
    aggregate:
      handles: {list: data.Handler.documents.name("import-id.txt").get().toString()}

  # Every import has started before the first is awaited.
  - loop: Check
    items: data.Send.handles
    steps:
      - await_import: Result
        handle: item
    aggregate:
      details:
        csv:
          Batch: data.Check.itemNumber
          Status: data.Result.status
          Accepted: data.Result.accepted
          Rejected: data.Result.rejected

  - store: Details
    document: data.Check.details
    title: import-details.csv
