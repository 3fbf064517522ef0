name: get-workers
description: Fetch one worker by SOAP and store the reply, or log why there is none.

inputs:
  employee: {type: text, default: 21003}

connections:
  workday:
    url: {env: WORKDAY_URL}
    username: {env: WORKDAY_USERNAME}
    password: {env: WORKDAY_PASSWORD}

steps:
  - soap: Get
    service: Human_Resources
    fail_on_status: false  # The branch below deals with a fault.
    text: |
      <wd:Get_Workers_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0">
        <wd:Request_References>
          <wd:Worker_Reference><wd:ID wd:type="Employee_ID">{{inputs.employee}}</wd:ID></wd:Worker_Reference>
        </wd:Request_References>
      </wd:Get_Workers_Request>

  - branch: Outcome
    cases:
      - when: data.Get.status.is2xxStatusCode()
        steps:
          - store: Worker
            document: data.Get.response
            title: output.xml
    otherwise:
      - log: Fault
        level: error
        message: "Could not fetch worker {{inputs.employee}}: {{data.Get.fault.message}}"
