flow: flow.yaml
sandbox: true
tests:
  - name: a batch is one job, which is created, filled, closed and read
    expect:
      loops:
        Load: {accepted: 4}
      some_requests:
        - {method: post, contains: upsert}
        - {method: put, contains: C-04}
        - {method: patch, contains: UploadComplete}

  - name: a contact that Salesforce refuses goes to the reject file
    inputs:
      source:
        name: contacts.csv
        content: |
          External_Id__c,FirstName,LastName
          C-01,Amara,Abara
          C-02,Bjørn,
    expect:
      status: failed
      loops:
        Load: {accepted: 1, rejected: 1}
      rejects: {contains: [C-02, REQUIRED_FIELD_MISSING], lacks: C-01}
