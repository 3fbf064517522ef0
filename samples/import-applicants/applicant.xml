<wd:Applicant>
  <wd:Applicant_Data>
    <wd:Applicant_ID>{{item.id}}</wd:Applicant_ID>
    <wd:Personal_Data>
      <wd:Name_Data><wd:Legal_Name_Data><wd:Name_Detail_Data>
        <wd:Country_Reference><wd:ID wd:type="ISO_3166-1_Alpha-2_Code">{{item.country}}</wd:ID></wd:Country_Reference>
        <wd:First_Name>{{item.first_name}}</wd:First_Name>
        <wd:Last_Name>{{item.last_name}}</wd:Last_Name>
      </wd:Name_Detail_Data></wd:Legal_Name_Data></wd:Name_Data>
      <wd:Contact_Data><wd:Email_Address_Data>
        <wd:Email_Address>{{item.email}}</wd:Email_Address>
        <wd:Usage_Data wd:Public="false"><wd:Type_Data wd:Primary="true">
          <wd:Type_Reference><wd:ID wd:type="Communication_Usage_Type_ID">HOME</wd:ID></wd:Type_Reference>
        </wd:Type_Data></wd:Usage_Data>
      </wd:Email_Address_Data></wd:Contact_Data>
    </wd:Personal_Data>
  </wd:Applicant_Data>
</wd:Applicant>
