flow: flow.yaml
tests:
  - name: three of five badges have a holder
    expect:
      loops:
        Match: {read: 5, dropped: 2}
      documents:
        output.csv: |
          Badge,Name,Office
          B-710,Eli,Oslo
          B-712,Asha,Lisbon
          B-713,Ida,Quito
