name: payments
description: Send the payments of an ISO 20022 file, each with the date and the debtor of its block.

inputs:
  source: {type: file, default: pain.001.xml}

connections:
  bank: {url: {env: BANK_URL}, token: {env: BANK_TOKEN}}

steps:
  - batch_loop: Pay
    items: inputs.source.iterator("/Document/CstmrCdtTrfInitn/PmtInf/CdtTrfTxInf")
    key: item.PmtId.EndToEndId
    sum: item.Amt.InstdAmt
    expect:  # The file's own control totals.
      count: inputs.source.stringAtXPath("CstmrCdtTrfInitn/GrpHdr/NbOfTxs")
      sum: inputs.source.stringAtXPath("CstmrCdtTrfInitn/GrpHdr/CtrlSum")
    size: 3
    fold:
      format: json
      item: >-
        {"id": {{item.PmtId.EndToEndId}},
        "amount": {{item.Amt.InstdAmt.toNumber()}},
        "currency": {{item.Amt.InstdAmt.Ccy}},
        "creditor": {{item.Cdtr.Nm}},
        "iban": {{item.CdtrAcct.Id.IBAN}},
        "date": {{item.stringAtXPath("../ReqdExctnDt")}},
        "debtor": {{item.stringAtXPath("../Dbtr/Nm")}},
        "message": {{item.stringAtXPath("../../GrpHdr/MsgId")}}}
    steps:
      - http: Post
        url: /api/payments
        body: batch
