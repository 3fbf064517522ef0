name: invoice
description: Post the invoice for one order, and give back what is due.

inputs:
  order: text
  amount: number
  shipping: {type: number, default: 4.50}

steps:
  - values: Price
    set:
      due: inputs.amount + inputs.shipping
  - http: Post
    url: /api/invoices
    text: '{"order": "{{inputs.order}}", "due": {{data.Price.due}} }'

outputs:
  due: data.Price.due
