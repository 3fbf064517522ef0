name: post-tickets
description: Post one batch of tickets, over the parent's connection.

steps:
  - http: Post
    url: /api/tickets
    body: document
