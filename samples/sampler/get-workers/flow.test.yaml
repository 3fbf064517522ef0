flow: flow.yaml
sandbox: true
tests:
  - name: the reply is stored without its envelope
    expect:
      requests:
        - {operation: Get_Workers, path: /Human_Resources/v45.0}
      documents:
        output.xml: {contains: [Chen, Costa, worker21003@example.com], lacks: Envelope}

  - name: a fault is logged as an error
    inputs: {employee: 99999}
    expect:
      status: failed
      logs: Could not fetch worker 99999
