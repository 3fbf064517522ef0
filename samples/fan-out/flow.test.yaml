flow: flow.yaml
tests:
  - name: 1,000 tickets go as 100 child runs
    sandbox: true
    expect:
      request_count: 100
      loops:
        Send: {read: 1000, batches: 100, accepted: 1000}
      some_requests:
        - {path: /api/tickets, contains: [T-0991, T-1000], lacks: T-0990}
      outputs: {succeeded: 100, failed: 0}
      logs: All 100 batches succeeded.

  - name: a failed child is named, and stops no other
    replies:
      - {when: {contains: T-0425}, status: 422, body: {error: T-0425 is closed}}
      - status: 201
    expect:
      status: failed
      request_count: 100
      loops:
        Send: {accepted: 990, rejected: 10}
      outputs: {succeeded: 99, failed: 1}
      logs: Batch 43 failed.
