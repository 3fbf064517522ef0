"""Asking Workday, through Get_References, which ids of a type it has."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count

from orchestrate.connectors.messages import Fetch
from orchestrate.connectors.redaction import shortened
from orchestrate.connectors.soap.envelopes import escaped
from orchestrate.connectors.workday.conventions import (
    LARGEST_PAGE,
    WD,
    get_request,
    response_filter,
    response_in,
    text_at,
    whole_at,
)
from orchestrate.connectors.workday.ids import referred_ids


def lacking_ids(fetch: Fetch, url: str, id_type: str, wanted: Iterable[str]) -> set[str] | str:
    """Give those that the tenant lacks, or else the reason why it will not say."""
    if id_type == "WID":
        return "Workday does not list WIDs."
    named = f"<wd:Reference_ID_Type>{escaped(id_type)}</wd:Reference_ID_Type>"
    lacking, seen = set(wanted), set[tuple[str, ...]]()
    for page in count(1):
        content = f"<wd:Request_Criteria>{named}</wd:Request_Criteria>{response_filter(page)}"
        reply = fetch(get_request(url, "Integrations", "Get_References", content))
        if reply.fault or reply.status == 403:
            said = reply.fault.message if reply.fault else "HTTP 403"
            return f'the tenant would not list them: "{shortened(said, 300)}"'
        response = response_in(reply, "Get_References", f"listing the ids of the type {id_type}")
        listed, before = response.findall(f"{WD}Response_Data/{WD}Reference_ID"), len(seen)
        for entry in listed:
            ids = {(found, value) for found, value, _ in referred_ids(entry)}
            own = text_at(entry, "Reference_ID_Data/ID")
            lacking -= {own, *(value for found, value in ids if found == id_type)}
            seen.add((own, *sorted(value for _, value in ids)))
        total = whole_at(response, "Response_Results/Total_Results")
        if not lacking or (len(listed) < LARGEST_PAGE if total is None else len(seen) >= total):
            return lacking
        if len(seen) == before:
            break
    return f"the tenant's list ended early, after {len(seen):,} ids."
