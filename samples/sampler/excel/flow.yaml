name: excel
description: Write an Excel workbook, which is a zip archive of XML parts.

inputs:
  source: {type: file, default: ../employees.xml}

steps:
  - batch_loop: Sheet  # With no cutting rule, all the rows are one batch.
    items: inputs.source.iterator("/Employees/Employee")
    fold:
      header: |
        <worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>
        <row>{{#each ["Name", "Office", "Award"]}}<c t="inlineStr"><is><t>{{this}}</t></is></c>{{/each}}</row>
      # An inline string stays text, even if it starts with "=".
      item: |
        <row>
          <c t="inlineStr"><is><t>{{item.Name}}</t></is></c>
          <c t="inlineStr"><is><t>{{item.Office}}</t></is></c>
          <c><v>{{item.Award.toNumber()}}</v></c>
        </row>
      footer: </sheetData></worksheet>
    steps:
      - call: Workbook
        flow: workbook.yaml
        inputs: {sheet: batch}
      - store: Awards
        document: data.Workbook.xlsx
        title: awards.xlsx
