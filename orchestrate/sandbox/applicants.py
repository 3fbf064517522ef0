"""Workday's rules for an applicant, as far as its WSDL describes them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from orchestrate.sandbox.people import EMAIL, countries
from orchestrate.sandbox.rules import KindRules, Objection
from orchestrate.sandbox.soap import WD, Element, first, identifier, text, unknown_id
from orchestrate.sandbox.store import StoredRecord


class Applicant(NamedTuple):
    """A stored applicant's main fields."""

    id: str
    first_name: str
    last_name: str
    country: str
    email: str
    wid: str

    @classmethod
    def of(cls, record: StoredRecord) -> Self:
        name = first(data := record.data, "Legal_Name_Data")
        country = countries().get(key := identifier(first(name, "Country_Reference")), key[1])
        names = text(name, "First_Name"), text(name, "Last_Name")
        return cls(record.id, *names, country, text(data, "Email_Address"), record.wid)


class ApplicantRules(KindRules):
    marked_by = "Personal_Data"

    def objections(self, data: Element) -> list[Objection]:
        return [Objection(reason) for reason in _reasons(data)][:1]


def _reasons(data: Element) -> Iterator[str]:
    name, contact = first(data, "Legal_Name_Data"), first(data, "Contact_Data")
    for part in ("First_Name", "Last_Name"):
        if not text(name, part):
            yield f"The legal name needs a {part}."
    country = identifier(first(name, "Country_Reference"))
    if country not in countries() and country[0] not in ("WID", "ISO_3166-1_Numeric-3_Code"):
        yield f"Unknown country. {unknown_id(*country)}"
    emails = [] if contact is None else list(contact.iter(WD + "Email_Address_Data"))
    for email in emails:
        if not EMAIL.fullmatch(address := text(email, "Email_Address")):
            yield f"'{address}' is not a valid email address."
        if first(email, "Usage_Data") is None:
            yield "An email address needs Usage_Data."
    if not (emails or text(contact, "Phone_Number") or first(contact, "Address_Data") is not None):
        yield "An applicant needs an email address, a phone number or an address."
