"""Functions that Workday documents and the table lacks, so that a message can tell them from typos."""

import re

_UNSUPPORTED = r"""
    resource\.(fixedWidthFormat|pgpCredential) | resourceData
  | intsys\.(attachment\w+ | report\w+ | attributeType | mapLookupType | integrationServiceExists)
  | lp\.(descriptor | sequencedValue)
  | \.(pgp\w+ | SHA256withRSA(Sign|Verify) | convertCharsetEncoding | overrideCharset
      | dispositionParam\w* | hasDispositionParam | filename | filePath | fromLine
      | documentIds? | getDocumentIds? | getLabelWids | labelWids\w* | isWorkdayInvalidReference
      | \w+JoinedWith | \w+SkippedRecords | missingMatches | multipleMatches | noJoinOnRecords
      | unused\w+Keys | outputName)
"""


def is_unsupported(name: str) -> bool:
    return re.fullmatch(_UNSUPPORTED, name, re.VERBOSE) is not None
