flow: flow.yaml
tests:
  - name: one match gives four different cuts, and dropped stops are counted
    expect:
      outputs:
        at: [[1, 2, 3, 4], [5, 6, 7]]
        atDropLeading: [[5, 6, 7]]
        after: [[1, 2, 3, 4, 5], [6, 7]]
        afterDropLeading: [[6, 7]]
      loops:
        At: {read: 7, dropped: 0}
        AtDropLeading: {read: 7, dropped: 4}
        After: {read: 7, dropped: 0}
        AfterDropLeading: {read: 7, dropped: 5}
