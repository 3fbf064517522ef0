flow: flow.yaml
sandbox: true
tests:
  - name: 2,500 applicants are imported as 1000, 1000 and 500
    expect:
      loops:
        Load: {read: 2500, sizes: [1000, 1000, 500], accepted: 2500}
      some_requests:
        - {operation: Import_Applicant, contains: [APP-2001, APP-2500], lacks: APP-2000}

  - name: a bad applicant is rejected alone
    inputs:
      size: 2
      source:
        name: applicants.csv
        content: |
          id,first_name,last_name,email,country
          A-1,Noor,Aziz,noor@example.com,GB
          A-2,Pia,Lind,pia.example.com,SE
          A-3,Teo,Ruiz,teo@example.com,MX
    expect:
      status: failed
      loops:
        Load: {accepted: 2, rejected: 1, outcomes: [partial, accepted]}
      rejects: {contains: A-2, lacks: [A-1, A-3]}
