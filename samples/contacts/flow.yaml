name: contacts
description: Post contacts 25 at a time, with two seconds between requests.

inputs:
  source: {type: file, default: contacts.csv}

connections:
  crm: {url: {env: CRM_URL}, token: {env: CRM_TOKEN}}

steps:
  - batch_loop: Upload
    items: inputs.source.iterator()
    key: item.id  # A repeated id stops the run before anything is sent.
    size: 25
    fold: {format: json}
    wait_between: 2s
    steps:
      - http: Post
        url: /api/subscribers
        body: batch
      - log: Progress
        message: Sent batch {{batch.number}} of {{batch.total}}{{#if batch.isLast}}, the last{{/if}}.

  - log: Done
    message: Uploaded {{data.Upload.summary.accepted}} contacts.
