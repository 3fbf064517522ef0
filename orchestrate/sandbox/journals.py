"""Workday's rules for an accounting journal, and the other shape in which Get_Journals returns it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from decimal import MAX_PREC, Decimal, localcontext
from typing import NamedTuple, Self

from orchestrate.sandbox.rules import KindRules, Objection
from orchestrate.sandbox.soap import WD, Element, first, is_true, leaf, reference, text, wd
from orchestrate.sandbox.store import StoredRecord

_LINE = f"{WD}Journal_Entry_Line_Replacement_Data"
_RENAMED = {_LINE: f"{WD}Journal_Entry_Line_Data", f"{WD}Journal_Entry_Memo": f"{WD}Memo"}


class JournalLine(NamedTuple):
    order: str
    account: str
    debit: Decimal | None
    credit: Decimal | None
    memo: str


class AccountingJournal(NamedTuple):
    id: str
    company: str
    currency: str
    date: str
    memo: str
    lines: list[JournalLine]
    wid: str
    status: str = "POSTED"  # Or DRAFT, if the request did not say Submit.

    @classmethod
    def of(cls, record: StoredRecord) -> Self:
        return cls._read(record.data, record.id, record.wid)

    @classmethod
    def _read(cls, data: Element, id_: str = "", wid: str = "") -> Self:
        return cls(
            id=id_,
            company=text(first(data, "Company_Reference"), "ID"),
            currency=text(first(data, "Currency_Reference"), "ID"),
            date=text(data, "Accounting_Date"),
            memo=text(data, "Journal_Entry_Memo"),
            lines=[_read_line(line) for line in data.iter(_LINE)],
            wid=wid,
            status="POSTED" if is_true(text(data, "Submit")) else "DRAFT",
        )

    def totals(self) -> tuple[Decimal, Decimal]:
        """The debits and the credits."""
        with localcontext(prec=MAX_PREC):
            debits = sum((line.debit for line in self.lines if line.debit), Decimal())
            return debits, sum((line.credit for line in self.lines if line.credit), Decimal())


class JournalRules(KindRules):
    marked_by = "Journal_Entry_Line_Replacement_Data"
    read_as = "Journal_Entry"

    def objections(self, records: Sequence[Element]) -> Iterable[Iterable[Objection]]:
        return map(self._objections_to, records)

    def _objections_to(self, data: Element) -> Iterator[Objection]:
        journal = AccountingJournal._read(data)
        for element, line in zip(data.iter(_LINE), journal.lines, strict=True):
            yield from (Objection(reason, element) for reason in _line_errors(line))
        yield from map(Objection, _header_errors(journal, _amount(data, "Control_Total_Amount")))

    def published(self, record: StoredRecord) -> Element:
        journal = AccountingJournal._read(data := record.data)
        debits, credits = journal.totals()
        for line in data.iterchildren(_LINE):
            for own, headers in (("Line_Company", "Company"), ("Currency", "Currency")):
                inherited = data.find(f"{WD}{headers}_Reference")
                if inherited is not None and first(line, f"{own}_Reference") is None:
                    line.append(wd(f"{own}_Reference", *deepcopy(inherited)))
        for part in data:
            part.tag = _RENAMED.get(str(part.tag), part.tag)
        number = None if text(data, "Journal_Number") else f"JRN-{int(record.wid[8:], 16):06}"
        return wd(
            "Journal_Entry_Data",
            reference("Journal_Entry_Reference", record.ids),
            leaf("Journal_Number", number),
            reference("Journal_Status_Reference", {"Journal_Entry_Status_ID": journal.status}),
            leaf("Total_Ledger_Debits", debits),
            leaf("Total_Ledger_Credits", credits),
            *data,
        )


def _amount(parent: Element, name: str) -> Decimal | None:
    digits = text(parent, name)
    return Decimal(digits) if digits else None


def _read_line(line: Element) -> JournalLine:
    return JournalLine(
        order=text(line, "Line_Order"),
        account=text(first(line, "Ledger_Account_Reference"), "ID"),
        debit=_amount(line, "Debit_Amount"),
        credit=_amount(line, "Credit_Amount"),
        memo=text(line, "Memo"),
    )


def _line_errors(line: JournalLine) -> Iterator[str]:
    if not line.account:
        yield "A journal line needs a ledger account."
    if line.debit and line.credit:
        yield "A journal line cannot have both a debit and a credit."
    if line.debit is None and line.credit is None:
        yield "A journal line needs a debit or a credit."


def _header_errors(journal: AccountingJournal, control_total: Decimal | None) -> Iterator[str]:
    debits, credits = journal.totals()
    if not (journal.company and journal.currency and journal.lines):
        yield "A journal needs a company, a currency and at least one line."
    if debits != credits:
        yield f"The journal is not balanced: debits are {debits:f} and credits are {credits:f}."
    if control_total and control_total != debits:
        yield f"The control total is {control_total:f}, but the debits are {debits:f}."
