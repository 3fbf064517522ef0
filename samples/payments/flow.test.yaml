flow: flow.yaml
tests:
  - name: each payment has the date and the debtor of its own block
    sandbox: true
    expect:
      loops:
        Pay: {sizes: [3, 1], accepted: 4}
      requests:
        - contains:
            - {id: PAY-1, date: 2027-02-01, debtor: Nordlys Handel, message: MSG-2027-014}
            - {id: PAY-2, date: 2027-02-01, debtor: Nordlys Handel}
            - {id: PAY-3, date: 2027-03-01, debtor: Nordlys Lager}
        - contains: {id: PAY-4, date: 2027-03-01, debtor: Nordlys Lager, message: MSG-2027-014}
