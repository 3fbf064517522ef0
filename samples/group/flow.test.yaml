flow: flow.yaml
tests:
  - name: departments ascend, years descend, and names are sorted inside a batch
    expect:
      loops:
        Split:
          keys: [[Finance, 2026], [Finance, 2025], [Sales, 2026], [Sales, 2025]]
          sizes: [2, 2, 3, 1]
          sums: [1515.75, 1525.50, 2450.35, 640.00]
      documents:
        Sales-2026.csv: |
          name,department,year,amount
          Dara Quinn,Sales,2026,300.10
          Émile Roux,Sales,2026,950.25
          Zoe Marsh,Sales,2026,1200.00
