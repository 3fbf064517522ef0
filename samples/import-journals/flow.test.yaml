flow: flow.yaml
sandbox: true
tests:
  - name: each journal is one request, with a header taken from its lines
    expect:
      loops:
        Load: {keys: [JE-101, JE-102, JE-103], sizes: [2, 3, 3], accepted: 8}
      some_requests:
        - operation: Import_Accounting_Journal
          contains:
            - JE-102
            - ALDER-DE
            - EUR
            - <wd:Accounting_Date>2026-12-15</wd:Accounting_Date>
            - <wd:Control_Total_Amount>399.30</wd:Control_Total_Amount>
            - <wd:Memo>Meals &amp; lodging</wd:Memo>
          lacks: [JE-101, JE-103]

  - name: an unbalanced journal stops the run before the balanced one is sent
    inputs:
      source:
        name: lines.csv
        content: |
          Journal,Line,Company,Currency,Date,Account,Debit,Credit,Memo
          JE-1,1,ALDER-US,USD,2026-12-31,6100,50.00,,Rent
          JE-1,2,ALDER-US,USD,2026-12-31,2000,,50.00,Rent
          JE-2,1,ALDER-US,USD,2026-12-31,6300,19.99,,Taxi
          JE-2,2,ALDER-US,USD,2026-12-31,1000,,19.90,Taxi
    expect:
      status: invalid
      request_count: 0
      errors: {code: batch_check, contains: "debits 19.99, credits 19.90"}

  - name: lines that disagree about the currency stop the run
    inputs:
      source:
        name: lines.csv
        content: |
          Journal,Line,Company,Currency,Date,Account,Debit,Credit,Memo
          JE-1,1,ALDER-US,USD,2026-12-31,6100,50.00,,Rent
          JE-1,2,ALDER-US,EUR,2026-12-31,2000,,50.00,Rent
    expect:
      status: invalid
      request_count: 0
      errors: {code: batch_disagrees, contains: item.Currency}

  - name: an unreadable line sets its whole journal aside
    inputs:
      source:
        name: lines.csv
        content: |
          Journal,Line,Company,Currency,Date,Account,Debit,Credit,Memo
          JE-1,1,ALDER-US,USD,2026-12-31,6100,50.00,,Rent
          JE-1,2,ALDER-US,USD,2026-12-31,2000,,fifty,Rent
          JE-2,1,ALDER-US,USD,2026-12-31,6300,19.99,,Taxi
          JE-2,2,ALDER-US,USD,2026-12-31,1000,,19.99,Taxi
    expect:
      status: failed
      loops:
        Load: {read: 4, invalid: 2, accepted: 2, keys: [JE-2]}
      rejects: {contains: ["JE-1,1", "JE-1,2"], lacks: JE-2}

  - name: a journal whose reply is lost stays unknown
    sandbox: {drop_every: 3}
    expect:
      status: unknown
      loops:
        Load: {outcomes: [accepted, accepted, unknown]}

  - name: resuming finds that journal by its id, and does not send it again
    sandbox: {drop_every: 3}
    answers:
      - resume: true
    expect:
      loops:
        Load: {accepted: 8}
      requests:
        - operation: Import_Accounting_Journal
        - operation: Get_Import_Processes
        - operation: Import_Accounting_Journal
        - operation: Get_Import_Processes
        - {operation: Import_Accounting_Journal, contains: JE-103}
        - {operation: Get_Journals, contains: JE-103}
