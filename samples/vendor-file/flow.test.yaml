flow: flow.yaml
tests:
  - name: the file reads back to the workbook's total
    expect:
      outputs: {total: 1537.85}
      loops:
        ReadBack: {sums: [1537.85]}
