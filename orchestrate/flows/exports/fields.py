"""The fields of an export that are not translated, each with the reason why it changes nothing here."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.flows.exports.envelope import Part, is_false

# A field's name, alone for every record that has it or after the tag of one.
_REASONS = {
    "only the builder shows it": "name nameProp notes startNotes endNotes",
    "it names or dates the export": "Flow.id mayaVersion palaVersion",
    "the builder has checked the type, and each function states the one that it reads": (
        "Parameter.type ExprParameter.type CsvColumn.type JoinedValue.type"
    ),
    "the builder has demanded a value": "isRequired Parameter.default",
    "a document is kept with its run until that is purged, and nothing searches for it": (
        "StoreDocument.description collection storageExpiresIn expirationTimeStamp "
        "IntegrationRepositoryDocumentData.summary"
    ),
    "storing a document and starting a child make no request": (
        "StoreDocument.requestConfig StoreDocument.auth TriggerIntegration.requestConfig "
        "TriggerIntegration.auth"
    ),
    "a child is always linked to its parent, and logs all that it does": "debugMode includeParentReference",
    "a child finds its parameters by label": "IntegrationLaunchParameterMapping.provider isCustom importKey",
    "the tenant file says who signs in, and which documents come with the launch": (
        "defaultWorkdayCredentialRef securityDomains configureForRetrieval"
    ),
    "a run can be cancelled at any step": "cancelBarrier",
    "the same bytes arrive, with their length stated": "isChunked",
    "a loop with an early stop always runs its passes in order": "forceSequentialProcessing",
    "the residuals always hold the matches that were not used": "retainMultipleMatches",
    "they serve only its XPath, and it has none": "XmlFoldValue.namespaces",
    "it is raised only under exceptionIfNoBranchMatched": "exceptionMessage",
    "the step has no retry for it to delay": "retryDelayMs",
    "Retry-After is obeyed in any case": "CustomBackOff.interval",
}
NO_EFFECT = {field: reason for reason, fields in _REASONS.items() for field in fields.split()}
# These would be refused or translated if they were on. Off, they ask for nothing.
_KNOWN_SWITCHES = ("isDisabled", "hasMultipartData", "includeInvalidReferenceResponses")
_CHECKED_APART = ("nodes", "resources")  # Each node is checked as a step, and each resource if it is used.


def untranslated(part: Part) -> Iterator[tuple[str, str, bool]]:
    """The tag and name of each field, however deep, that has no known meaning, and whether it is false."""
    unread = set(part.unread())
    if "isDisabled" not in unread and part.fields.get("isDisabled") is True:  # It has been left out.
        return
    for field, value in part.fields.items():
        if field in unread and field not in NO_EFFECT and f"{part.tag}.{field}" not in NO_EFFECT:
            if not (is_false(value) and field in _KNOWN_SWITCHES):
                yield part.tag, field, is_false(value)
        elif field not in unread and field not in _CHECKED_APART and field not in part.dismissed:
            for member in value if isinstance(value, list) else [value]:
                yield from untranslated(member) if isinstance(member, Part) else ()
