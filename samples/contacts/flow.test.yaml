flow: flow.yaml
tests:
  - name: 60 contacts go as 25, 25 and 10, in order
    sandbox: true
    expect:
      loops:
        Upload: {sizes: [25, 25, 10], accepted: 60}
      requests:
        - {method: post, path: /api/subscribers, contains: [C-01, C-25], lacks: C-26}
        - {contains: [C-26, C-50], lacks: [C-25, C-51]}
        - {contains: {id: C-60, name: Joss Faro, email: joss.faro@example.com}, lacks: C-50}
      logs: [Sent batch 1 of 3., Sent batch 2 of 3., "Sent batch 3 of 3, the last.", Uploaded 60 contacts.]

  - name: a refused batch stops the ones after it
    replies:
      - status: 201
      - {status: 422, body: {error: the list is full}}
    expect:
      status: failed
      request_count: 2
      loops:
        Upload: {accepted: 25, rejected: 25, not_sent: 10}
