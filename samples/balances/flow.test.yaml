flow: flow.yaml
tests:
  - name: the difference is exact
    sandbox: true
    expect:
      outputs: {difference: 75.25, reconciled: false}
      logs: The ledger has 18250.40 and the bank has 18175.15.

  - name: equal balances reconcile, however they are written
    replies:
      - {when: /api/balances/ledger, body: {amount: 310.50}}
      - {when: /api/balances/bank, body: {amount: 310.5}}
    expect:
      outputs: {reconciled: true}

  - name: a missing balance fails the run
    replies:
      - {when: /api/balances/ledger, body: {amount: 310.50}}
      - {when: /api/balances/bank, status: 404}
    expect:
      status: failed
