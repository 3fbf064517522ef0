<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.03">
  <CstmrCdtTrfInitn>
    <GrpHdr>
      <MsgId>MSG-2027-014</MsgId>
      <CreDtTm>2027-01-25T09:30:00</CreDtTm>
      <NbOfTxs>4</NbOfTxs>
      <CtrlSum>4875.75</CtrlSum>
      <InitgPty><Nm>Nordlys Handel</Nm></InitgPty>
    </GrpHdr>
    <PmtInf>
      <PmtInfId>BLOCK-1</PmtInfId>
      <PmtMtd>TRF</PmtMtd>
      <ReqdExctnDt>2027-02-01</ReqdExctnDt>
      <Dbtr><Nm>Nordlys Handel</Nm></Dbtr>
      <DbtrAcct><Id><IBAN>XX000000000000000001</IBAN></Id></DbtrAcct>
      <DbtrAgt><FinInstnId><BIC>TESTXXAA</BIC></FinInstnId></DbtrAgt>
      <CdtTrfTxInf>
        <PmtId><EndToEndId>PAY-1</EndToEndId></PmtId>
        <Amt><InstdAmt Ccy="EUR">1200.50</InstdAmt></Amt>
        <Cdtr><Nm>Birk Papir</Nm></Cdtr>
        <CdtrAcct><Id><IBAN>XX000000000000000101</IBAN></Id></CdtrAcct>
      </CdtTrfTxInf>
      <CdtTrfTxInf>
        <PmtId><EndToEndId>PAY-2</EndToEndId></PmtId>
        <Amt><InstdAmt Ccy="EUR">75.25</InstdAmt></Amt>
        <Cdtr><Nm>Fjord &amp; Sønn</Nm></Cdtr>
        <CdtrAcct><Id><IBAN>XX000000000000000102</IBAN></Id></CdtrAcct>
      </CdtTrfTxInf>
    </PmtInf>
    <PmtInf>
      <PmtInfId>BLOCK-2</PmtInfId>
      <PmtMtd>TRF</PmtMtd>
      <ReqdExctnDt>2027-03-01</ReqdExctnDt>
      <Dbtr><Nm>Nordlys Lager</Nm></Dbtr>
      <DbtrAcct><Id><IBAN>XX000000000000000002</IBAN></Id></DbtrAcct>
      <DbtrAgt><FinInstnId><BIC>TESTXXAA</BIC></FinInstnId></DbtrAgt>
      <CdtTrfTxInf>
        <PmtId><EndToEndId>PAY-3</EndToEndId></PmtId>
        <Amt><InstdAmt Ccy="EUR">3000.00</InstdAmt></Amt>
        <Cdtr><Nm>Vest Eiendom</Nm></Cdtr>
        <CdtrAcct><Id><IBAN>XX000000000000000103</IBAN></Id></CdtrAcct>
      </CdtTrfTxInf>
      <CdtTrfTxInf>
        <PmtId><EndToEndId>PAY-4</EndToEndId></PmtId>
        <Amt><InstdAmt Ccy="EUR">600.00</InstdAmt></Amt>
        <Cdtr><Nm>Birk Papir</Nm></Cdtr>
        <CdtrAcct><Id><IBAN>XX000000000000000104</IBAN></Id></CdtrAcct>
      </CdtTrfTxInf>
    </PmtInf>
  </CstmrCdtTrfInitn>
</Document>
