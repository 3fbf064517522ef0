name: wql-query
description: Run a WQL query, read all its pages, and store two columns.

inputs:
  query: {type: text, default: "SELECT employeeID, fullName FROM allWorkers LIMIT 5"}

connections:
  workday:
    url: {env: WORKDAY_URL}
    oauth:
      client_id: {env: WORKDAY_CLIENT_ID}
      client_secret: {env: WORKDAY_CLIENT_SECRET}
      refresh_token: {env: WORKDAY_REFRESH_TOKEN}

steps:
  - http: Query
    workday: true
    url: /wql/v1/data
    text: '{"query": "{{inputs.query}}"}'
    paging: wql

  - loop: Rows
    items: data.Query.iterator
    aggregate:
      table: {csv: [item.employeeID, item.fullName], separator: "|", header_row: false}

  - store: Workers
    document: data.Rows.table
    title: output.txt
