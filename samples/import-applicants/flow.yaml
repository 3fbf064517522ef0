name: import-applicants
description: Import applicants into Workday, a batch at a time, through a child integration.

inputs:
  source: {type: file, default: applicants.csv}
  size: {type: number, default: 1000}

connections:
  workday:
    url: {env: WORKDAY_URL}
    username: {env: WORKDAY_USERNAME}
    password: {env: WORKDAY_PASSWORD}

steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    key: item.id
    resend_delivered: true  # Workday itself refuses an Applicant_ID that is in use.
    size: inputs.size
    fold:
      header: <wd:Import_Applicant_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0">
      item: {file: applicant.xml}
      footer: </wd:Import_Applicant_Request>
    on_failure: continue  # One bad applicant should not hold up the other batches.
    steps:
      - trigger: Send
        flow: send-batch.yaml
        document: batch
      - await_import: Result
        handle: data.Send.handle
    aggregate:
      imports: {list: data.Send.handle}

read_back:  # For `orchestrate reconcile`.
  steps:
    - soap: Get
      service: Recruiting
      text: <wd:Get_Applicants_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0"/>
      paging: workday_soap
