flow: flow.yaml
sandbox: true
tests:
  - name: nothing is paid before the first approval
    expect:
      status: paused
      request_count: 0

  - name: each approval releases one batch
    answers:
      - {approve: Review, times: 3}
    expect:
      request_count: 3
      loops:
        Pay: {accepted: 7, sums: [1820.45, 3328.48, 305.00]}

  - name: a rejection stops the run at its batch
    answers:
      - approve: Review
      - {reject: Review, payload: PAY-4 is disputed}
    expect:
      status: failed
      request_count: 1
      loops:
        Pay: {accepted: 3, not_sent: 4}
      errors: {code: not_approved, contains: PAY-4 is disputed}

  - name: an approval lapses after two days
    answers:
      - wait: 3d
    expect:
      status: failed
      request_count: 0
      errors: deadline
