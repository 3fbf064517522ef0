# The vendor's file. This one layout both writes it and reads it.
encoding: cp1252
line_ending: crlf
header:
  - {value: H}
  - {name: payer, width: 10}
  - {name: paid, date: yyyyMMdd}
  - {width: 20}
detail:
  - {value: D}
  - {name: employee, width: 6, align: right, fill: "0"}
  - {name: name, width: 20}
  - {name: plan, width: 3}
  - {name: amount, width: 9, decimals: 2, sign: trailing}
trailer:
  - {value: T}
  - {name: count, width: 6, count: details}
  - {name: total, width: 12, sum: amount, sign: trailing}
  - {width: 20}
