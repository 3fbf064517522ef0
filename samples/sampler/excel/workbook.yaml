name: workbook
description: Pack one worksheet with the other parts that a workbook needs.

inputs:
  sheet: any

steps:
  - template: Types
    text: |
      <Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
        <Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
        <Override PartName="/xl/workbook.xml"
          ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"/>
        <Override PartName="/xl/worksheets/sheet1.xml"
          ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"/>
      </Types>

  - template: PackageLinks
    text: |
      <Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
        <Relationship Id="book" Target="xl/workbook.xml"
          Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/>
      </Relationships>

  - template: Book
    text: |
      <workbook xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"
          xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships">
        <sheets><sheet name="Sheet1" sheetId="1" r:id="sheet"/></sheets>
      </workbook>

  - template: BookLinks
    text: |
      <Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
        <Relationship Id="sheet" Target="worksheets/sheet1.xml"
          Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/>
      </Relationships>

  - loop: Pack
    items: |
      [
        ["[Content_Types].xml", data.Types.message],
        ["_rels/.rels", data.PackageLinks.message],
        ["xl/workbook.xml", data.Book.message],
        ["xl/_rels/workbook.xml.rels", data.BookLinks.message],
        ["xl/worksheets/sheet1.xml", inputs.sheet]
      ]
    aggregate:
      archive: {path: item.get(0), zip: item.get(1)}

outputs:
  xlsx: data.Pack.archive
