name: salesforce-bulk
description: Upsert contacts through Salesforce's Bulk API 2.0, one ingest job to a batch.

inputs:
  source: {type: file, default: contacts.csv}

connections:
  salesforce:
    url: {env: SALESFORCE_URL}  # https://DOMAIN.my.salesforce.com
    token: {env: SALESFORCE_TOKEN}

steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    key: item.External_Id__c  # The results come in any order, so they are matched by this.
    size: 10000
    max_bytes: 100000000  # Salesforce's advice for one upload.
    fold: {format: csv}
    on_failure: continue
    steps:
      - http: Upload
        method: put
        url: /services/data/v62.0/jobs/ingest/{{job.id}}/batches
        content_type: text/csv
        body: batch
        job:
          create:
            url: /services/data/v62.0/jobs/ingest
            body: |
              {"object": "Contact", "operation": "upsert", "externalIdFieldName": "External_Id__c",
               "contentType": "CSV", "lineEnding": "LF"}
          id: reply.id
          close:
            method: patch
            url: /services/data/v62.0/jobs/ingest/{{job.id}}
            body: '{"state": "UploadComplete"}'
          status: /services/data/v62.0/jobs/ingest/{{job.id}}
          open: reply.state == "Open"
          done: reply.state == "JobComplete"
          failed: reply.state == "Failed" || reply.state == "Aborted"
          results:  # A failed job keeps what it has stored, so all three lists are read either way.
            - url: /services/data/v62.0/jobs/ingest/{{job.id}}/successfulResults/
              key: item.External_Id__c
              accepted: true
              id: item.sf__Id
            - url: /services/data/v62.0/jobs/ingest/{{job.id}}/failedResults/
              key: item.External_Id__c
              failures_only: true
              message: item.sf__Error
            - url: /services/data/v62.0/jobs/ingest/{{job.id}}/unprocessedrecords/
              key: item.External_Id__c
              failures_only: true
              try_again: true
              message: '"the job ended before it came to this record."'
