"""Workday's rules for an applicant, as far as its WSDL describes them."""

from typing import NamedTuple, Self

from orchestrate.sandbox.people import EMAIL, countries
from orchestrate.sandbox.rules import KindRules, Objection
from orchestrate.sandbox.soap import WD, Element, first, identifier, text, type_and_value, unknown_id
from orchestrate.sandbox.store import StoredRecord

_ID, _COUNTRY, _NAMES = f"{WD}ID", f"{WD}Country_Reference", (f"{WD}First_Name", f"{WD}Last_Name")
_EMAIL, _ADDRESS, _USAGE = f"{WD}Email_Address_Data", f"{WD}Email_Address", f"{WD}Usage_Data"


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
        return [Objection(reason)] if (reason := _reason(data)) else []


def _reason(data: Element) -> str:
    """The first that there is. A search costs as much as reading a field, so there are few."""
    name, of_the_name = first(data, "Legal_Name_Data"), dict[object, Element]()
    for element in () if name is None else name.iter(_ID, *_NAMES):
        if (tag := element.tag) != _ID or element.getparent().tag == _COUNTRY:  # type: ignore[union-attr]
            of_the_name.setdefault(tag, element)
    for tag in _NAMES:
        if tag not in of_the_name or not (of_the_name[tag].text or "").strip():
            return f"The legal name needs a {tag.removeprefix(WD)}."
    country = type_and_value(of_the_name.get(_ID))
    if country not in countries() and country[0] not in ("WID", "ISO_3166-1_Numeric-3_Code"):
        return f"Unknown country. {unknown_id(*country)}"
    contact, email = first(data, "Contact_Data"), None
    for email in () if contact is None else contact.iter(_EMAIL):
        parts = {part.tag: part.text or "" for part in email}
        if not EMAIL.fullmatch(address := parts.get(_ADDRESS, "").strip()):
            return f"'{address}' is not a valid email address."
        if _USAGE not in parts:
            return "An email address needs Usage_Data."
    if email is None and not text(contact, "Phone_Number") and first(contact, "Address_Data") is None:
        return "An applicant needs an email address, a phone number or an address."
    return ""
