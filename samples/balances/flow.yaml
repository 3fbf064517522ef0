name: balances
description: Read two balances side by side, then compare them.

connections:
  finance: {url: {env: FINANCE_URL}, token: {env: FINANCE_TOKEN}}

steps:
  - parallel: Fetch
    mode: fail-fast  # One balance is of no use without the other.
    pass_timeout: 30s
    branches:
      - name: ledger
        steps:
          - http: Ledger
            url: /api/balances/ledger
      - name: bank
        steps:
          - http: Bank
            url: /api/balances/bank

  - values: Compare
    set:
      ledger: data.Fetch.results.ledger.output.response.amount
      bank: data.Fetch.results.bank.output.response.amount
      difference: data.Compare.ledger - data.Compare.bank

  - log: Mismatch
    when: data.Compare.difference != 0
    level: warning
    message: The ledger has {{data.Compare.ledger}} and the bank has {{data.Compare.bank}}.

outputs:
  difference: data.Compare.difference
  reconciled: data.Compare.difference == 0
