name: fan-out
description: Send 1,000 tickets by 10, each batch as its own child run, and branch on the failures.

connections:
  helpdesk: {url: {env: HELPDESK_URL}, token: {env: HELPDESK_TOKEN}}

steps:
  - batch_loop: Send
    items: range(1, 1001)  # The end is left out.
    size: 10
    fold: '{"id": "T-{{item.padStart(4, "0")}}"}'
    concurrency: 8
    on_failure: continue  # Try every batch. The run still ends as failed if one does.
    steps:
      - trigger: Child
        flow: post-tickets.yaml
        document: batch

  - branch: Outcome
    cases:
      - when: data.Send.summary.failed > 0
        steps:
          - loop: Failures
            items: data.Send.summary.passes
            filter: item.outcome != "succeeded"
            steps:
              - log: Failure
                level: warning
                message: Batch {{item.number}} failed. Its child run is {{item.run}}.
    otherwise:
      - log: Success
        message: All {{data.Send.summary.batches}} batches succeeded.

outputs:
  succeeded: data.Send.summary.succeeded
  failed: data.Send.summary.failed
