<wd:Journal_Entry_Line_Replacement_Data>
  <wd:Line_Order>{{item.Line}}</wd:Line_Order>
  <wd:Ledger_Account_Reference>
    <wd:ID wd:type="Ledger_Account_ID" wd:parent_type="Account_Set_ID" wd:parent_id="Standard">{{item.Account}}</wd:ID>
  </wd:Ledger_Account_Reference>
  {{#if !item.Debit.isBlank()}}<wd:Debit_Amount>{{item.Debit.toNumber()}}</wd:Debit_Amount>{{/if}}
  {{#if !item.Credit.isBlank()}}<wd:Credit_Amount>{{item.Credit.toNumber()}}</wd:Credit_Amount>{{/if}}
  <wd:Memo>{{item.Memo}}</wd:Memo>
</wd:Journal_Entry_Line_Replacement_Data>
