<wd:Import_Accounting_Journal_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0" wd:Add_Only="true">
  <wd:Accounting_Journal_Data>
    <wd:Accounting_Journal_ID>{{batch.journal}}</wd:Accounting_Journal_ID>
    <wd:Submit>true</wd:Submit>
    <wd:Company_Reference><wd:ID wd:type="Company_Reference_ID">{{batch.first.Company}}</wd:ID></wd:Company_Reference>
    <wd:Currency_Reference><wd:ID wd:type="Currency_ID">{{batch.first.Currency}}</wd:ID></wd:Currency_Reference>
    <wd:Ledger_Type_Reference><wd:ID wd:type="Ledger_Type_ID">Actuals</wd:ID></wd:Ledger_Type_Reference>
    <wd:Accounting_Date>{{batch.first.Date.toDate()}}</wd:Accounting_Date>
    <wd:Journal_Source_Reference><wd:ID wd:type="Journal_Source_ID">Spreadsheet</wd:ID></wd:Journal_Source_Reference>
    <wd:Control_Total_Amount>{{batch.totals.debits}}</wd:Control_Total_Amount>
