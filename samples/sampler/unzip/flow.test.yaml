flow: flow.yaml
tests:
  - name: the one file is stored
    expect:
      documents:
        hours.csv: |
          employee,hours
          E1,37.5
          E2,40

  - name: a second file is reported by the flow's handler
    inputs: {archive: two-files.zip}
    expect:
      status: failed
      logs: "expected one file, but found week-07.csv, week-08.csv."
