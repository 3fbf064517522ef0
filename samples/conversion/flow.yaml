name: conversion
description: Load a client's workbook in two stages, locations and then people.

inputs:
  workbook: {type: file, default: workbook.xlsx}

connections:
  workday:
    url: {env: WORKDAY_URL}
    username: {env: WORKDAY_USERNAME}
    password: {env: WORKDAY_PASSWORD}

environments:
  test: {}
  gold:
    production: true
    connections:
      workday: {url: {env: GOLD_URL}}

read_back:  # For `orchestrate reconcile last --step People`.
  - write: Locations
    steps:
      - soap: Get
        wsdl: Conversion.wsdl
        text: <wd:Get_Locations_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0"/>
        paging: workday_soap
  - write: People
    steps:
      - soap: Get
        wsdl: Conversion.wsdl
        text: <wd:Get_Persons_Request xmlns:wd="urn:com.workday/bsvc" wd:version="v45.0"/>
        paging: workday_soap

steps:
  - batch_loop: Locations
    stage: true
    items: inputs.workbook.sheet("Locations")
    key: item["Location ID"]
    mapping: {table: locations.csv, value_maps: value-maps.csv, wsdl: Conversion.wsdl, operation: Put_Location}
    steps:
      - soap: Put
        wsdl: Conversion.wsdl
        operation: Put_Location
        body: batch

  - batch_loop: People
    stage: true
    items: inputs.workbook.sheet("People", "Person ID", ["Emails", "Addresses"])
    key: item["Person ID"]
    size: 500
    mapping: {table: people.csv, value_maps: value-maps.csv, wsdl: Conversion.wsdl, operation: Import_Person}
    steps:
      - soap: Import
        wsdl: Conversion.wsdl
        operation: Import_Person
        body: batch
