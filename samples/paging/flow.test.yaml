flow: flow.yaml
tests:
  - name: three pages of orders become 30 invoices and one total
    sandbox: true
    expect:
      request_count: 33
      loops:
        Each: {read: 45, filtered: 15, accepted: 30}
      some_requests:
        - {method: get, path: /api/orders, query: {offset: 40, limit: 20}}
        - {method: post, path: /api/invoices, body: {order: ORD-001, due: 28.25}}
      outputs: {invoices: 30, total: 1796.25}

  - name: a list that ends short of its stated total is not invoiced
    replies:
      - when: /api/orders
        body: {total: 2, data: [{id: A, status: open, amount: 10.00}]}
      - when: /api/orders
        body: {total: 2, data: []}
    expect:
      status: invalid
      errors: incomplete_read
      requests: [/api/orders, /api/orders]
