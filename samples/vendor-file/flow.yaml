name: vendor-file
description: A workbook of deductions as a fixed-width file with a trailer, read back to the same total.

inputs:
  source: {type: file, default: deductions.xlsx}
  paid: {type: date, default: 2027-01-29}

steps:
  - loop: Write
    items: inputs.source.iterator()
    aggregate:
      total: {sum: item.Amount}
      file:
        layout: layout.yaml
        fixed: {employee: item.Employee, name: item.Name, plan: item.Plan, amount: item.Amount}
        values: {payer: '"ACME"', paid: inputs.paid}

  # Reading holds the file to its own trailer, and `expect` holds it to the workbook.
  - batch_loop: ReadBack
    items: data.Write.file.iterator()
    sum: item.amount
    expect: {sum: data.Write.total}

  - store: Keep
    document: data.Write.file
    title: deductions.txt

outputs:
  total: data.Write.file.trailer.total
