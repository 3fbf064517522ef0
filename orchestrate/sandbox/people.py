"""The personal data that applicants and workers share."""

import re
from functools import cache

from orchestrate.sandbox.soap import Element, leaf, reference, wd

ALPHA_2 = "ISO_3166-1_Alpha-2_Code"
ALPHA_3 = "ISO_3166-1_Alpha-3_Code"
EMAIL = re.compile(r"[^@\s,;<>]+@[^@\s,;<>.]+(\.[^@\s,;<>.]+)+")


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
