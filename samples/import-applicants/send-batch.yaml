name: send-batch
description: Post one batch as a Workday import, and give back its handle.

steps:
  - soap: Import
    connection: workday
    service: Recruiting
    body: document

outputs:
  handle: data.Import.handle
