"""How what a Workday request says compares with what a `Get_*` gives back."""

from __future__ import annotations

from orchestrate.connectors.signs import plain

# These say what to do with a record, and are not a part of it.
INSTRUCTIONS = frozenset(
    {
        "@version",
        "@Descriptor",
        "@Add_Only",
        "@Create_Journal_with_Errors",
        "@Delete",
        "@Replace_All",
        "@Do_Not_Replace_All",
        "Add_Only",
        "Auto_Complete",
        "Business_Process_Parameters",
        "Delete",
        "Replace_All",
        "Run_Now",
        "Submit",
    }
)

JOURNAL_ID = ("Accounting_Journal_ID",)
JOURNAL_LINES_HELD = "Journal_Entry_Line_Data"
JOURNAL_STATUS = "Journal_Status_Reference"
JOURNAL_AMOUNTS = ("Debit_Amount", "Credit_Amount", "Ledger_Debit_Amount", "Ledger_Credit_Amount")
JOURNAL_FIELDS: dict[tuple[str, ...], tuple[str, ...]] = {
    JOURNAL_ID: ("Journal_Entry_Reference", "ID[Accounting_Journal_ID]"),
    ("Journal_Entry_Memo",): ("Memo",),
    ("Journal_Entry_Line_Replacement_Data",): (JOURNAL_LINES_HELD,),
}
# `Get_Journals` has no field for these, or gives them only on request.
NOT_IN_A_JOURNAL = {
    (name,)
    for name in (
        "Accounting_Journal_Intercompany_Sub_Process",
        "Adjustment_Journal",
        "Attachment_Data",
        "Control_Total_Amount",
        "Create_Reversal",
        "Currency_Rate_Type_Reference",
        "Disable_Optional_Worktag_Balancing",
        "Include_Tax_Lines",
        "Ledger_Type_Reference",
        "Locked_in_Workday",
        "Reversal_Date",
        "Round_Ledger_Amounts",
    )
}
_LOADED = ("posted", "approved", "inprogress", "created", "draft", "proforma")


def holds_the_data(path: tuple[str, ...]) -> bool:
    """Whether what stands beside this element of a request only names the record, or says what to do."""
    return path[-1].endswith(("_Data", "_Request")) and not any(name.endswith("_Data") for name in path[:-1])


def is_loaded(journal_status: str) -> bool:
    return plain(journal_status) in _LOADED
