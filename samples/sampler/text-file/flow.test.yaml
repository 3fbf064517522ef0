flow: flow.yaml
tests:
  - name: two lines are recoded, one is deleted, and each change is in the audit log
    expect:
      documents:
        edited.txt: |
          E001 GYM 0025.00
          E002 TRN 0060.00
          E003 PEN 0180.50
          E005 TRN 0060.00
        audit.csv: |
          Employee,Was,Now
          E002,BUS,TRN
          E004,OLD,DELETE
          E005,BUS,TRN

  - name: a file of blank lines is refused
    inputs:
      source: {name: blank.txt, content: "\n\n"}
    expect:
      status: invalid
      errors: too_few
