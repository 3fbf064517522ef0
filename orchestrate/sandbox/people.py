"""The invented people, and the personal data that applicants and workers share."""

import re
from datetime import date, timedelta
from functools import cache

from orchestrate.connectors.workday.references import ALPHA_2, ALPHA_3
from orchestrate.sandbox.soap import Element, leaf, reference, wd

EMAIL = re.compile(r"[^@\s,;<>]+@[^@\s,;<>.]+(\.[^@\s,;<>.]+)+")
FIRST_NAMES = ("Amara", "Bjørn", "Chen", "Dalia", "Émile", "Farah", "Goran", "Hana", "Iker", "Jun", "Kofi")
LAST_NAMES = ("Abara", "Brandt", "Costa", "Dubois", "Eze", "Fujita", "García", "Haddad", "Ivanov", "O'Neil")
COUNTRIES = ("US", "CA", "GB", "DE", "FR", "JP", "BR")
JOBS = (
    ("Finance", "Accountant"),
    ("Engineering", "Developer"),
    ("Sales", "Manager"),
    ("People", "Recruiter"),
)


@cache
def countries() -> dict[tuple[str, str], str]:
    """The two-letter code of each country, by ID type and value."""
    from icu import Locale

    codes: list[str] = Locale.getISOCountries()
    by_three_letters = {(ALPHA_3, Locale("", code).getISO3Country()): code for code in codes}
    return {(ALPHA_2, code): code for code in codes} | by_three_letters


def personal_data(first_name: str, last_name: str, country: str, email: str) -> Element:
    name = wd(
        "Name_Detail_Data",
        reference("Country_Reference", {ALPHA_2: country}),
        leaf("First_Name", first_name),
        leaf("Last_Name", last_name),
    )
    home = wd("Type_Data", reference("Type_Reference", {"Communication_Usage_Type_ID": "HOME"}), Primary="1")
    address = wd("Email_Address_Data", leaf("Email_Address", email), wd("Usage_Data", home, Public="0"))
    contact = wd("Contact_Data", address) if email else None
    return wd("Personal_Data", wd("Name_Data", wd("Legal_Name_Data", name)), contact)


def invented_name(index: int) -> tuple[str, str]:
    return FIRST_NAMES[index % len(FIRST_NAMES)], LAST_NAMES[index % len(LAST_NAMES)]


def invented_worker(index: int) -> dict[str, str]:
    """Make up a worker, the same on every start, with the field names of WQL."""
    first_name, last_name = invented_name(index)
    department, title = JOBS[index % len(JOBS)]
    employee_id = str(21001 + index)
    return {
        "workdayID": f"e{index + 1:031x}",
        "employeeID": employee_id,
        "firstName": first_name,
        "lastName": last_name,
        "fullName": f"{first_name} {last_name}",
        "email": f"worker{employee_id}@example.com",
        "country": COUNTRIES[index % len(COUNTRIES)],
        "hireDate": str(date(2015, 1, 5) + timedelta(days=index * 37 % 3650)),
        "department": department,
        "businessTitle": title,
    }
