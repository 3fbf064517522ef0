<wd:Applicant>
  <wd:Applicant_Data>
    <wd:Applicant_ID>TRIAL-{{item}}</wd:Applicant_ID>
    <wd:Personal_Data>
      <wd:Name_Data><wd:Legal_Name_Data><wd:Name_Detail_Data>
        <wd:Country_Reference><wd:ID wd:type="ISO_3166-1_Alpha-2_Code">NZ</wd:ID></wd:Country_Reference>
        <wd:First_Name>Trial</wd:First_Name>
        <wd:Last_Name>Applicant {{item}}</wd:Last_Name>
      </wd:Name_Detail_Data></wd:Legal_Name_Data></wd:Name_Data>
      <wd:Contact_Data><wd:Email_Address_Data>
        <wd:Email_Address>trial{{item}}@example.com</wd:Email_Address>
        <wd:Usage_Data wd:Public="false"><wd:Type_Data wd:Primary="true">
          <wd:Type_Reference><wd:ID wd:type="Communication_Usage_Type_ID">HOME</wd:ID></wd:Type_Reference>
        </wd:Type_Data></wd:Usage_Data>
      </wd:Email_Address_Data></wd:Contact_Data>
    </wd:Personal_Data>
  </wd:Applicant_Data>
</wd:Applicant>
