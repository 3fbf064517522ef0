"""The formats of documents, by media type and by file extension."""

# The first of each list is the one that we write.
MEDIA_TYPES = {
    "xml": ["application/xml", "text/xml"],
    "json": ["application/json", "text/json"],
    "jsonl": ["application/jsonl", "application/x-ndjson", "application/ndjson"],
    "csv": ["text/csv", "application/csv", "text/tab-separated-values"],
    "text": ["text/plain"],
    "excel": ["application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"],
    "parquet": ["application/vnd.apache.parquet"],
    "binary": ["application/octet-stream"],
}
EXTENSIONS = {
    "xml": [".xml", ".xsd", ".wsdl", ".xsl", ".xslt"],
    "json": [".json"],
    "jsonl": [".jsonl", ".ndjson"],
    "csv": [".csv", ".tsv", ".psv", ".tab"],
    "text": [".txt", ".text", ".log"],
    "excel": [".xlsx", ".xlsm", ".xls"],
    "parquet": [".parquet"],
    "binary": [".bin"],
}


def format_of(media_type_or_file_name: str) -> str | None:
    label = media_type_or_file_name.lower()
    media_type = label.partition(";")[0].strip()
    for format, media_types in MEDIA_TYPES.items():
        if media_type in media_types or media_type.endswith(f"+{format}"):
            return format
        if label.removesuffix(".gz").endswith(tuple(EXTENSIONS[format])):
            return format
    return None
