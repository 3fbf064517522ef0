name: join
description: Match the rows of a CSV file with the employees of an XML file.

inputs:
  badges:
    type: file
    default: badges.csv
    read: {columns: [badge, holder]}  # The file has no header row.
  employees: {type: file, default: ../employees.xml}

steps:
  - loop: Match
    items: inputs.badges.iterator()
    join:
      primary: row
      sides:
        employee:
          items: inputs.employees.iterator("/Employees/Employee")
          key: item.ID
          primary_key: item.holder
          missing: skip  # A badge with no holder is counted as dropped.
    aggregate:
      table:
        csv: {Badge: item.row.badge, Name: item.employee.Name, Office: item.employee.Office}

  - store: Matches
    document: data.Match.table
    title: output.csv
