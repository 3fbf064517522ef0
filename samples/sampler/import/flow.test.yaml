flow: flow.yaml
sandbox: true
tests:
  - name: three imports are started by children and checked by the parent
    expect:
      loops:
        Send: {sizes: [100, 100, 50], accepted: 250}
      some_requests:
        - {operation: Import_Applicant, contains: [TRIAL-201, TRIAL-250], lacks: [TRIAL-200, TRIAL-251]}
      documents:
        import-details.csv: |
          Batch,Status,Accepted,Rejected
          1,Completed,100,0
          2,Completed,100,0
          3,Completed,50,0
