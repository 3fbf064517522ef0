"""Workday's rules for an applicant, as far as its WSDL describes them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from orchestrate.sandbox.people import EMAIL, countries
from orchestrate.sandbox.rules import KindRules, Objection
from orchestrate.sandbox.soap import WD, Element, first, identifier, text, type_and_value, unknown_id
from orchestrate.sandbox.store import StoredRecord

_NAME, _NAMES = f"{WD}Legal_Name_Data", (f"{WD}First_Name", f"{WD}Last_Name")
_COUNTRY = f"{WD}Country_Reference"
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

    def objections(self, records: Sequence[Element]) -> Iterable[Iterable[Objection]]:
        """The first that each has. Starting a search costs more than reading a record, so there is one."""
        of_names: dict[Element, str] = {}
        of_emails: dict[Element, str] = {}
        if not records:
            return
        record = records[0]
        for element in record.getroottree().iter(str(record.tag), _NAME, _EMAIL):
            if (tag := element.tag) == _NAME:
                of_names[record] = _fault_of_name(element)
            elif tag != _EMAIL:
                record = element
            elif not of_emails.get(record):
                of_emails[record] = _fault_of_email(element)
        nameless = _needs(_NAMES[0])
        for record in records:
            reason = of_names.get(record, nameless) or of_emails.get(record)
            if reason is None and not _has_other_contact(record):
                reason = "An applicant needs an email address, a phone number or an address."
            yield [Objection(reason)] if reason else ()


def _needs(tag: str) -> str:
    return f"The legal name needs a {tag.removeprefix(WD)}."


def _fault_of_name(name: Element) -> str:
    parts = {part.tag: part for detail in name for part in detail}
    for tag in _NAMES:
        if tag not in parts or not (parts[tag].text or "").strip():
            return _needs(tag)
    country = type_and_value(next(iter(parts.get(_COUNTRY, ())), None))
    if country in countries() or country[0] in ("WID", "ISO_3166-1_Numeric-3_Code"):
        return ""
    return f"Unknown country. {unknown_id(*country)}"


def _fault_of_email(email: Element) -> str:
    parts = {part.tag: part.text for part in email}
    if not EMAIL.fullmatch(address := (parts.get(_ADDRESS) or "").strip()):
        return f"'{address}' is not a valid email address."
    return "" if _USAGE in parts else "An email address needs Usage_Data."


def _has_other_contact(data: Element) -> bool:
    contact = first(data, "Contact_Data")
    return bool(text(contact, "Phone_Number")) or first(contact, "Address_Data") is not None
