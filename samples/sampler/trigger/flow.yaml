name: trigger
description: Give a child a document and inputs, then gather the documents that it stored.

inputs:
  notice: {type: file, default: notice.txt}
  issued: {type: date, default: 2027-02-20}

steps:
  - trigger: Child
    flow: handler.yaml
    document: inputs.notice
    inputs:
      expires: inputs.issued.plusDays(14)
      readers: '["E3", "E9"]'

  - loop: Gather
    items: data.Child.documents.iterator()
    aggregate:
      copies: count
      everything: {text: item.toString().trim()}

  - store: Everything
    document: data.Gather.everything
    title: everything.txt

outputs:
  copies: data.Gather.copies
