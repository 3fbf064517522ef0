name: trigger-handler
description: Store a document in lower case and in upper case.

inputs:
  expires: date
  readers: any

steps:
  - log: Received
    message: For {{inputs.readers.mkString(" and ")}}, until {{inputs.expires}}.
  - store: Lower
    document: document.toString().lowerCase()
    title: lower.txt
  - store: Upper
    document: document.toString().upperCase()
    title: upper.txt
