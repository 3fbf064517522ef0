flow: flow.yaml
sandbox: {references: references.csv}
tests:
  - name: three locations load, and then twelve people with their emails and addresses
    expect:
      loops:
        Locations: {accepted: 3}
        People: {read: 12, accepted: 12}
      some_requests:
        - {operation: Import_Person, contains: [siv@work.example, siv@home.example, Måkeveien 100]}

  - name: no person is sent while a location is refused
    inputs: {workbook: draft.xlsx}
    expect:
      status: failed
      loops:
        Locations: {accepted: 2, rejected: 1}
        People: {not_sent: 12}
