"""Import_Accounting_Journal and Get_Journals. A journal loads or fails whole."""

from collections.abc import Iterator
from decimal import MAX_PREC, Decimal, localcontext
from typing import NamedTuple

from orchestrate.sandbox.imports import ProcessMessage, ProcessResult, RecordStore
from orchestrate.sandbox.soap import (
    WD,
    Element,
    first,
    identifier,
    is_true,
    leaf,
    look_up,
    page,
    reference,
    text,
    unknown_id,
    wd,
)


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

    def totals(self) -> tuple[Decimal, Decimal]:
        """The debits and the credits."""
        with localcontext(prec=MAX_PREC):
            debits = sum((line.debit for line in self.lines if line.debit), Decimal())
            return debits, sum((line.credit for line in self.lines if line.credit), Decimal())


class Journals(RecordStore[AccountingJournal]):
    def __init__(self) -> None:
        super().__init__("Accounting_Journal_ID", "JOURNAL")

    def load(self, request: Element, validate_only: bool) -> ProcessResult:
        named = first(request, "Accounting_Journal_Reference")
        old = self.find(identifier(named))
        if named is not None and old is None:
            return ProcessResult("Failed", [ProcessMessage(unknown_id(*identifier(named)))])
        if old and is_true(request.get(WD + "Add_Only")):
            return ProcessResult("Failed", [ProcessMessage(self.refuse_repeat(old))])
        journal = self._read(request, old)
        messages = [
            *_line_errors(journal),
            *_header_errors(journal, _amount(request, "Control_Total_Amount")),
        ]
        if self.is_taken(journal):
            messages.append(ProcessMessage(self.refuse_repeat(journal)))
        if messages:
            return ProcessResult("Failed", messages)
        if validate_only:
            return ProcessResult("Completed", [])
        self.put(journal)
        return ProcessResult("Completed", [], journal.wid)

    def _read(self, request: Element, old: AccountingJournal | None) -> AccountingJournal:
        return AccountingJournal(
            id=text(request, "Accounting_Journal_ID") or (old.id if old else self.new_id()),
            company=text(first(request, "Company_Reference"), "ID"),
            currency=text(first(request, "Currency_Reference"), "ID"),
            date=text(request, "Accounting_Date"),
            memo=text(request, "Journal_Entry_Memo"),
            lines=[_read_line(line) for line in request.iter(WD + "Journal_Entry_Line_Replacement_Data")],
            wid=old.wid if old else self.new_wid(),
            status="POSTED" if is_true(text(request, "Submit")) else "DRAFT",
        )

    def get(self, request: Element) -> Element:
        found = look_up(request, "JournalEntryReference", self.find) or list(self.by_wid.values())
        return page(request, found, self._render)

    def _render(self, journal: AccountingJournal) -> Element:
        debits, credits = journal.totals()
        data = wd(
            "Journal_Entry_Data",
            reference("Journal_Status_Reference", {"Journal_Entry_Status_ID": journal.status}),
            reference("Company_Reference", {"Company_Reference_ID": journal.company}),
            reference("Currency_Reference", {"Currency_ID": journal.currency}),
            leaf("Accounting_Date", journal.date),
            leaf("Memo", journal.memo),
            leaf("Total_Ledger_Debits", debits),
            leaf("Total_Ledger_Credits", credits),
            *map(_render_line, journal.lines),
        )
        return wd("Journal_Entry", reference("Journal_Entry_Reference", self.ids(journal)), data)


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


def _render_line(line: JournalLine) -> Element:
    return wd(
        "Journal_Entry_Line_Data",
        leaf("Line_Order", line.order),
        reference("Ledger_Account_Reference", {"Ledger_Account_ID": line.account}),
        leaf("Debit_Amount", line.debit),
        leaf("Credit_Amount", line.credit),
        leaf("Memo", line.memo),
    )


def _line_errors(journal: AccountingJournal) -> Iterator[ProcessMessage]:
    for number, line in enumerate(journal.lines, 1):
        if not line.account:
            yield ProcessMessage("A journal line needs a ledger account.", number, line.order)
        if line.debit and line.credit:
            yield ProcessMessage("A journal line cannot have both a debit and a credit.", number, line.order)
        if line.debit is None and line.credit is None:
            yield ProcessMessage("A journal line needs a debit or a credit.", number, line.order)


def _header_errors(journal: AccountingJournal, control_total: Decimal | None) -> Iterator[ProcessMessage]:
    debits, credits = journal.totals()
    if not (journal.company and journal.currency and journal.lines):
        yield ProcessMessage("A journal needs a company, a currency and at least one line.")
    if debits != credits:
        yield ProcessMessage(
            f"The journal is not balanced: debits are {debits:f} and credits are {credits:f}."
        )
    if control_total and control_total != debits:
        yield ProcessMessage(f"The control total is {control_total:f}, but the debits are {debits:f}.")
