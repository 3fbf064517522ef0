flow: flow.yaml
tests:
  - name: the child gets its inputs, and the parent gets the child's documents
    expect:
      logs: For E3 and E9, until 2027-03-06.
      outputs: {copies: 2}
      documents:
        everything.txt: |
          the quito office opens on monday.
          bring your badge.
          THE QUITO OFFICE OPENS ON MONDAY.
          BRING YOUR BADGE.
