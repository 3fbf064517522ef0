flow: flow.yaml
tests:
  - name: the workbook has five parts and a row for each employee
    expect:
      loops:
        Sheet: {sizes: [9]}
        Pack: {read: 5}
      documents:
        awards.xlsx: {contains: xl/worksheets/sheet1.xml}
