name: import-journals
description: Import journals from a sheet of lines, one balanced journal to a request.

inputs:
  source: {type: file, default: journals.xlsx}

connections:
  workday:
    url: {env: WORKDAY_URL}
    username: {env: WORKDAY_USERNAME}
    password: {env: WORKDAY_PASSWORD}

steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    key: s"${item.Journal}/${item.Line}"
    group_by: {name: journal, value: item.Journal}
    totals:
      debits: item.Debit.defaultIfBlank("0")
      credits: item.Credit.defaultIfBlank("0")
    expect:  # If any journal fails these checks, none is sent.
      at_least: 1
      each_batch: batch.totals.debits == batch.totals.credits
      same_in_batch: [item.Company, item.Currency, item.Date]
    skip_invalid: true  # An unreadable line sets its whole journal aside. The others go.
    fold:
      header: {file: header.xml}
      item: {file: line.xml}
      footer: </wd:Accounting_Journal_Data></wd:Import_Accounting_Journal_Request>
    on_failure: continue
    steps:
      - soap: Import
        service: Financial_Management
        body: batch
        # If a reply is lost, `orchestrate resume` asks for the journal by its id.
        lookup: {workday: journals, id: key.substringBeforeLast("/")}
      - await_import: Result
        handle: data.Import.handle

read_back:  # For `orchestrate reconcile`. On a tenant, add Request_Criteria with the companies and the dates.
  steps:
    - soap: Get
      service: Financial_Management
      text: <wd:Get_Journals_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0"/>
      paging: workday_soap
