name: import-handler
description: Post the labelled document as an import, and store the import's id.

steps:
  - soap: Import
    service: Recruiting
    body: documents.labels(["applicants"]).get()
  - store: Receipt
    document: data.Import.handle
    title: import-id.txt
  - log: Started
    message: Started import {{data.Import.handle}}.
