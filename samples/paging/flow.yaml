name: paging
description: Page through orders, invoice each open one in a child run, and total the invoices.

connections:
  shop: {url: {env: SHOP_URL}, token: {env: SHOP_TOKEN}}

steps:
  - http: Orders
    url: /api/orders
    # The stated total and the key catch a list that shifts while it is read.
    paging: {style: offset, page_size: 20, items: $.data, total: $.total, key: item.id}

  - loop: Each
    items: data.Orders.iterator
    filter: item.status == "open"
    concurrency: 5
    steps:
      - trigger: Invoice
        flow: invoice.yaml
        inputs: {order: item.id, amount: item.amount}
    aggregate:
      invoices: count
      total: {sum: data.Invoice.due}

outputs:
  invoices: data.Each.invoices
  total: data.Each.total
