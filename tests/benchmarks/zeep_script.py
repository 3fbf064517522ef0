"""zeep_script.py INPUT CONCURRENCY: the import sample as a script that builds its requests with zeep."""

import csv
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import zeep
from zeep.wsse.username import UsernameToken


def service(name):
    url = f"{os.environ['WORKDAY_URL']}/{name}/v45.0"
    token = UsernameToken(os.environ["WORKDAY_USERNAME"], os.environ["WORKDAY_PASSWORD"])
    return zeep.Client(f"{url}?wsdl", wsse=token).service


def reference(kind, value):
    return {"ID": [{"_value_1": value, "type": kind}]}


def applicant(row):
    country = reference("ISO_3166-1_Alpha-2_Code", row["country"])
    name = {"Country_Reference": country, "First_Name": row["first_name"], "Last_Name": row["last_name"]}
    kind = {"Type_Reference": reference("Communication_Usage_Type_ID", "HOME"), "Primary": True}
    email = {"Email_Address": row["email"], "Usage_Data": [{"Type_Data": [kind], "Public": False}]}
    person = {
        "Name_Data": {"Legal_Name_Data": {"Name_Detail_Data": name}},
        "Contact_Data": {"Email_Address_Data": [email]},
    }
    return {"Applicant_Data": [{"Applicant_ID": row["id"], "Personal_Data": person}]}


def load(rows):
    """Import one batch, wait for its result, and give the number of records accepted."""
    receipt = recruiting.Import_Applicant(Applicant=list(map(applicant, rows)), version="v45.0")
    named = {"Import_Process_Reference": receipt.Import_Process_Reference}
    while True:
        process = integrations.Get_Import_Processes(named).Response_Data.Import_Process[0].Import_Process_Data
        status = process.Status_Reference.ID[0]._value_1
        if status != "Processing":
            return len(rows) if status == "Completed" else 0
        time.sleep(1)


if __name__ == "__main__":
    recruiting, integrations = service("Recruiting"), service("Integrations")
    with (
        open(sys.argv[1], encoding="utf-8", newline="") as file,
        ThreadPoolExecutor(int(sys.argv[2])) as pool,
    ):
        rows = csv.DictReader(file)
        accepted = sum(pool.map(load, iter(lambda: list(islice(rows, 1000)), [])))
    print(json.dumps({"loops": [{"accepted": accepted}]}))
