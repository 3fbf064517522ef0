flow: flow.yaml
tests:
  - name: 11 by 3 gives 3, 3, 3 and 2
    expect:
      loops:
        Cut: {read: 11, sizes: [3, 3, 3, 2], sums: [99.75, 183.49, 329.95, 49.05], sum: 662.24}
      documents:
        batch-00004.xml: |
          <Claims batch="4" of="4" amount="49.05">
            <Expense id="EX-10"><For>Coffee</For><Amount>5.05</Amount></Expense>
            <Expense id="EX-11"><For>Car hire</For><Amount>44.00</Amount></Expense>
          </Claims>

  - name: a size above the count gives one batch
    inputs: {size: 50}
    expect:
      loops:
        Cut: {sizes: [11]}
