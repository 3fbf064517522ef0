flow: flow.yaml
sandbox: true
tests:
  - name: the rows become lines with no header
    expect:
      documents:
        output.txt: |
          21001|Amara Abara
          21002|Bjørn Brandt
          21003|Chen Costa
          21004|Dalia Dubois
          21005|Émile Eze

  - name: a result longer than a page is read to its end
    sandbox: {workers: 1200}
    inputs: {query: "SELECT employeeID, fullName FROM allWorkers"}
    expect:
      loops:
        Rows: {read: 1200}
      some_requests:
        - {method: post, query: {offset: 1000}}
