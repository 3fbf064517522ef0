"""Import_Applicant and Get_Applicants. Each applicant loads or fails on its own."""

from typing import NamedTuple

from orchestrate.sandbox.imports import ProcessMessage, ProcessResult, RecordStore
from orchestrate.sandbox.people import EMAIL, countries, personal_data
from orchestrate.sandbox.soap import (
    WD,
    Element,
    first,
    identifier,
    leaf,
    look_up,
    page,
    reference,
    text,
    unknown_id,
    wd,
)


class Applicant(NamedTuple):
    id: str
    first_name: str
    last_name: str
    country: str
    email: str
    wid: str


class BadApplicant(Exception):
    """An applicant is refused, with the message for its line."""


class Applicants(RecordStore[Applicant]):
    def __init__(self) -> None:
        super().__init__("Applicant_ID", "APPLICANT")

    def load(self, request: Element, validate_only: bool) -> ProcessResult:
        messages = []
        validated: set[str] = set()
        for line, element in enumerate(request, 1):
            try:
                applicant = self._read(element)
                if self.is_taken(applicant) or applicant.id in validated:
                    raise BadApplicant(self.refuse_repeat(applicant))
            except BadApplicant as error:
                messages.append(ProcessMessage(str(error), line, text(element, "Applicant_ID")))
                continue
            if validate_only:
                validated.add(applicant.id)
            else:
                self.put(applicant)
        return ProcessResult("CompletedWithErrors" if messages else "Completed", messages)

    def _read(self, element: Element) -> Applicant:
        named = first(element, "Applicant_Reference")
        if len(element) != (1 if named is None else 2):
            raise BadApplicant("An applicant needs exactly one Applicant_Data.")
        given_id = text(element, "Applicant_ID")
        name, contact = first(element, "Legal_Name_Data"), first(element, "Contact_Data")
        if named is None:
            return Applicant(given_id or self.new_id(), *_name(name), _email(contact), self.new_wid())
        if (old := self.find(identifier(named))) is None:
            raise BadApplicant(unknown_id(*identifier(named)))
        new_name = (old.first_name, old.last_name, old.country) if name is None else _name(name)
        new_email = old.email if contact is None else _email(contact)
        return Applicant(given_id or old.id, *new_name, new_email, old.wid)

    def get(self, request: Element) -> Element:
        found = look_up(request, "Applicant_Reference", self.find) or list(self.by_wid.values())
        if email := text(request, "Email_Address").lower():
            found = [applicant for applicant in found if applicant.email.lower() == email]
        return page(request, found, self._render)

    def _render(self, applicant: Applicant) -> Element:
        person = personal_data(applicant.first_name, applicant.last_name, applicant.country, applicant.email)
        data = wd("Applicant_Data", leaf("Applicant_ID", applicant.id), person)
        return wd("Applicant", reference("Applicant_Reference", self.ids(applicant)), data)


def _name(legal_name: Element | None) -> tuple[str, str, str]:
    """The first name, the last name and the country."""
    first_name, last_name = text(legal_name, "First_Name"), text(legal_name, "Last_Name")
    if not (first_name and last_name):
        raise BadApplicant(f"The legal name needs a {'Last_Name' if first_name else 'First_Name'}.")
    country = identifier(legal_name)  # The schema puts Country_Reference first.
    if country not in countries():
        raise BadApplicant(f"Unknown country. {unknown_id(*country)}")
    return first_name, last_name, countries()[country]


def _email(contact: Element | None) -> str:
    """Check every email address, and give the first; empty if a phone or an address stands in."""
    emails = [] if contact is None else [_checked(data) for data in contact.iter(WD + "Email_Address_Data")]
    if not (emails or text(contact, "Phone_Number") or first(contact, "Address_Data") is not None):
        raise BadApplicant("An applicant needs an email address, a phone number or an address.")
    return emails[0] if emails else ""


def _checked(email_data: Element) -> str:
    email = text(email_data, "Email_Address")
    if not EMAIL.fullmatch(email):
        raise BadApplicant(f"'{email}' is not a valid email address.")
    if first(email_data, "Usage_Data") is None:
        raise BadApplicant("An email address needs Usage_Data.")
    return email
