"""The options of every step and of its parts, as editors and type checkers read them.

Written by `python tests/docs/signatures.py`. Change the declarations, not this file.
"""

# ruff: noqa: E501

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Required, Self, TypedDict

from orchestrate import flows, outcomes, steps
from orchestrate.batching.pipeline import Batches
from orchestrate.data import Source
from orchestrate.data.document import File
from orchestrate.data.files import FileName
from orchestrate.engine.step import Step
from orchestrate.options import Options


class FileReference(TypedDict):
    """A template that is kept in a file."""

    file: str | Path


class Variable(TypedDict):
    """A value from the environment."""

    env: str


Code = Callable[..., Any]
AnyTemplate = str | Path | FileReference | Code
AnyStep = Step | Code | Mapping[str, Any]


class AggregationOptions(TypedDict, total=False):
    """One value gathered from a loop's passes, in their order. The bare word `count` counts them."""

    count: Literal[True, "count"] | None
    sum: object
    min: object
    max: object
    list: object
    xml: object
    json: object
    text: object
    csv: Mapping[str, Any] | Options | Sequence[Any] | str | None
    fixed: Mapping[str, object] | None
    map: object
    zip: object
    reduce: object
    when: object
    fail_on_empty: bool | None
    header: AnyTemplate | None
    separator: AnyTemplate | None
    footer: AnyTemplate | None
    format: str | None
    columns: str | Sequence[str] | None
    header_row: bool | None
    quote: str | None
    escape: str | None
    exact: bool | None
    key: object
    path: object
    layout: str | Path | None
    values: Mapping[str, object] | None
    initial: object


class AttachmentOptions(TypedDict, total=False):
    """A document for a child, which finds it among its `documents`."""

    document: Required[object]
    name: AnyTemplate | None
    labels: object


class CaseOptions(TypedDict, total=False):
    """One way that a branch can go."""

    when: Required[object]
    steps: AnyStep | Sequence[AnyStep] | None


class ConnectionOptions(TypedDict, total=False):
    """A server, and how to sign in to it. Credentials go to the origin of `url` and nowhere else."""

    url: str | Variable | None
    username: str | Variable | None
    password: str | Variable | None
    auth: str | Mapping[str, Any] | Options | Code | None
    token: str | Variable | None
    oauth: OAuthOptions | None
    login: LoginCallOptions | None
    headers: Mapping[str, str | Variable] | None
    query: Mapping[str, str | Variable] | None
    ca_bundle: str | Path | None
    client_cert: str | Path | None
    client_key: str | Path | None
    allow_plain_http: bool | None
    proxy: str | Variable | None
    timeout: str | float | timedelta | None
    connect_timeout: str | float | timedelta | None
    reject_unauthorized: bool | None
    max_reply_bytes: int | None
    rate_limit: str | float | None
    max_retry_after: str | float | timedelta | None
    retry: RetryOptions | int | None


class EnvironmentOptions(TypedDict, total=False):
    """One place that a flow can run against. `--env` picks it by name."""

    connections: Mapping[str, Mapping[str, Any] | Options | str] | None
    inputs: Mapping[str, Any] | Options | None
    production: bool | None


class ExpectOptions(TypedDict, total=False):
    """What must be true before anything is sent."""

    count: object
    sum: str | float | Decimal | Code | Sequence[Any] | None
    at_least: object
    max_batches: int | str | Code | None
    max_filtered: str | float | Decimal | None
    max_invalid: str | float | Decimal | None
    each_batch: object
    same_in_batch: object


class FoldOptions(TypedDict, total=False):
    """How the records of a batch become one body."""

    header: AnyTemplate | None
    item: AnyTemplate | None
    value: object
    separator: AnyTemplate | None
    footer: AnyTemplate | None
    format: Literal["xml", "json", "jsonl", "csv", "text"] | None


class FormPartOptions(TypedDict, total=False):
    """One part of a multipart body."""

    body: Required[object]
    content_type: str | None
    disposition: Mapping[str, AnyTemplate] | None
    headers: Mapping[str, AnyTemplate] | None


class GroupRuleOptions(TypedDict, total=False):
    """One value to group records by."""

    name: str | None
    value: Required[object]
    descending: bool | None
    ignore_case: bool | None


class HandlerOptions(TypedDict, total=False):
    """What to do about a failure. Its steps see the failure as `error`."""

    steps: AnyStep | Sequence[AnyStep] | None
    then: Literal["fail", "continue"] | None


class InputOptions(TypedDict, total=False):
    """Something that a run is given, read as `inputs.<name>`."""

    type: Literal["text", "number", "boolean", "date", "file", "any"] | None
    default: Any | None
    optional: bool | None
    secret: bool | None
    description: str | None
    read: ReadingOptions | None
    labels: str | Sequence[str] | None


class JobCallOptions(TypedDict, total=False):
    """One of a job's calls. It has the step's headers too. Its templates see `job.id`."""

    url: AnyTemplate | None
    link: object
    method: Literal["get", "post", "put", "patch", "GET", "POST", "PUT", "PATCH"] | None
    body: AnyTemplate | None
    headers: Mapping[str, AnyTemplate] | None


class JobResultsOptions(TypedDict, total=False):
    """One list of a job's results, read as `results` are. With no `url` or `link`, it is in the last poll."""

    format: Literal["csv", "json", "jsonl", "xml"] | None
    next: object
    url: AnyTemplate | None
    link: object
    method: Literal["get", "post", "put", "patch", "GET", "POST", "PUT", "PATCH"] | None
    body: AnyTemplate | None
    headers: Mapping[str, AnyTemplate] | None
    items: str | None
    key: object
    index: object
    by_key: bool | None
    accepted: object
    rejected: object
    try_again: object
    message: object
    failures_only: bool | None
    saved: str | None
    others: Literal["accepted", "rejected", "try_again"] | None
    id: object
    warning: object
    function: str | Code | None


class JoinOptions(TypedDict, total=False):
    """Makes each item a record with a field for the loop's own record and one for each side."""

    sides: Required[Mapping[str, JoinSideOptions]]
    key: object
    primary: str | None
    residuals: bool | None
    log_missing: AnyTemplate | None
    log_multiple: AnyTemplate | None


class JoinSideOptions(TypedDict, total=False):
    """A source whose records are matched to the loop's own by a key. An empty key matches nothing."""

    items: Required[object]
    key: object
    primary_key: object
    missing: Literal["error", "skip", "keep"] | None
    multiple: Literal["error", "skip", "first", "last", "all", "each"] | None


class LoginCallOptions(TypedDict, total=False):
    """Sign-in by a call that gives a session. It is made again whenever the session has ended."""

    url: Required[str | Variable]
    method: Literal["post", "put", "get", "POST", "PUT", "GET"] | None
    username: str | Variable | None
    password: str | Variable | None
    secrets: Mapping[str, str | Variable] | None
    text: AnyTemplate | None
    headers: Mapping[str, AnyTemplate] | None
    token: Required[str]
    send_headers: Mapping[str, AnyTemplate] | None
    send_query: Mapping[str, AnyTemplate] | None
    send_soap_header: AnyTemplate | None
    expired: str | Sequence[str] | None
    expired_at: str | None
    lasts: str | float | timedelta | None


class LookupOptions(TypedDict, total=False):
    """How to ask whether the server has a record. Expressions and templates see the record's `key`."""

    workday: Literal["applicants", "journals"] | None
    id: object
    url: AnyTemplate | None
    body: AnyTemplate | None
    items: str | None
    found: object


class MappingTableOptions(TypedDict, total=False):
    """A table with a row for each field of a request, from which the fold is made."""

    table: Required[str | Path]
    sheet: str | None
    wsdl: Required[str | Path]
    operation: Required[str]
    value_maps: str | Path | None
    value_maps_sheet: str | None


class NamedBranchOptions(TypedDict, total=False):
    """One branch of a parallel step."""

    name: Required[str]
    steps: Required[AnyStep | Sequence[AnyStep]]


class OAuthOptions(TypedDict, total=False):
    """Sign-in by OAuth: by a refresh token, by a JWT if there is a private key, or by the client's secret."""

    token_url: str | Variable | None
    client_id: Required[str | Variable]
    client_secret: str | Variable | None
    refresh_token: str | Variable | None
    grant: Literal["refresh_token", "client_credentials", "jwt_bearer"] | None
    client_auth: Literal["basic", "body"] | None
    scope: str | Variable | None
    parameters: Mapping[str, str | Variable] | None
    private_key: str | Variable | None
    private_key_file: str | Path | None
    subject: str | Variable | None
    issuer: str | Variable | None
    audience: str | Variable | None
    key_id: str | None
    algorithm: Literal["rs256", "rs384", "rs512", "ps256", "ps384", "ps512", "es256", "es384", "es512"] | None


class PagingOptions(TypedDict, total=False):
    """Reads every page of a remote list as one source. A path may also be `header:NAME`."""

    style: Required[
        Literal["offset", "page", "cursor", "link", "workday_soap", "workday_rest", "wql", "report"]
    ]
    items: str | None
    items_optional: bool | None
    total: str | None
    pages: str | None
    next: str | None
    key: object
    page_size: int | None
    size_parameter: str | None
    parameter: str | None
    start: int | None
    in_body: bool | None
    max_pages: int | None


class PolledJobOptions(TypedDict, total=False):
    """Polls until the job ends, then settles each record. It sees `reply`, `status` and `headers`."""

    id: object
    status: JobCallOptions | AnyTemplate | None
    done: Required[object]
    failed: object
    results: JobResultsOptions | str | Code | Sequence[JobResultsOptions | str | Code] | None
    failures: object
    all_or_nothing: bool | None
    create: JobCallOptions | AnyTemplate | None
    close: JobCallOptions | AnyTemplate | None
    open: object
    deadline: str | float | timedelta | None
    interval: str | float | timedelta | None


class ReadBackOptions(TypedDict, total=False):
    """How `orchestrate reconcile` reads the server's records, and compares them. A run does not use it."""

    steps: AnyStep | Sequence[AnyStep] | None
    items: object
    key: object
    fields: Mapping[str, str] | None
    ignore: str | Sequence[str] | None
    write: str | None


class ReadingOptions(TypedDict, total=False):
    """How to read a file, where it cannot say so itself."""

    format: str | None
    encoding: str | None
    separator: str | None
    quote: str | None
    header: bool | None
    columns: str | Sequence[str] | None
    sheet: str | None
    skip: int | None
    trailer: int | None
    header_rows: int | None
    total_rows: Literal["drop", "keep"] | None
    hidden_rows: Literal["drop", "keep"] | None
    merged: str | None
    layout: str | Path | None
    mixed_columns: bool | None
    nest_by: str | None
    child_sheets: str | Sequence[str] | None
    struck_rows: Literal["drop", "keep"] | None


class ResultsOptions(TypedDict, total=False):
    """How to read what became of each record from a reply. The expressions see one result as `item`."""

    items: str | None
    key: object
    index: object
    by_key: bool | None
    accepted: object
    rejected: object
    try_again: object
    message: object
    failures_only: bool | None
    saved: str | None
    others: Literal["accepted", "rejected", "try_again"] | None
    id: object
    warning: object
    function: str | Code | None


class RetryOptions(TypedDict, total=False):
    """How a call is tried again when nothing was applied, or when it is safe to repeat."""

    attempts: int | None
    backoff: str | float | timedelta | None
    factor: int | float | Decimal | None
    max_backoff: str | float | timedelta | None
    jitter: str | float | Decimal | None
    statuses: int | Sequence[int] | None


class RuleOptions(TypedDict, total=False):
    """One check of a validate step."""

    name: Required[str]
    that: Required[object]
    severity: Literal["info", "warning", "error", "critical"] | None
    message: AnyTemplate | None


class SortRuleOptions(TypedDict, total=False):
    """One value to order records by."""

    value: Required[object]
    descending: bool | None
    ignore_case: bool | None


class ToleranceOptions(TypedDict, total=False):
    """How much may fail before no new batch is started: a count, or a share such as `2%`."""

    records: int | str | None
    batches: int | str | None


# At run time `orchestrate` gives the originals, which check the same options themselves.
if TYPE_CHECKING:

    class Approval(steps.Approval):
        """Pause the run until `orchestrate approve`. `orchestrate reject` makes the step fail."""

        def __init__(
            self,
            name: str,
            *,
            message: AnyTemplate | None = None,
            deadline: str | float | timedelta | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Assert(steps.Assert):
        """Fail unless something holds."""

        def __init__(
            self,
            name: str,
            *,
            that: object,
            message: AnyTemplate | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class AwaitImport(steps.AwaitImport):
        """Poll a Workday import until it ends, and settle its records from its messages."""

        def __init__(
            self,
            name: str,
            *,
            handle: object,
            deadline: str | float | timedelta | None = None,
            interval: str | float | timedelta | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class BatchLoop(steps.BatchLoop):
        """Cut records into batches, fold each into one body, and run the steps once for each, as `batch`."""

        def __init__(
            self,
            name: str,
            *,
            halve: bool | None = None,
            group_parts: Literal["add", "replace"] | None = None,
            mapping: MappingTableOptions | None = None,
            items: object,
            skip_delivered: bool | None = None,
            skip_unchanged: bool | None = None,
            resend_delivered: bool | None = None,
            stage: bool | None = None,
            steps: AnyStep | Sequence[AnyStep] | None = None,
            aggregate: Mapping[str, AggregationOptions | Literal[True, "count"]] | None = None,
            result: object = None,
            concurrency: int | str | Code | None = None,
            on_failure: Literal["stop", "continue", "stop_on_error"] | None = None,
            tolerate: ToleranceOptions | int | str | None = None,
            retry: RetryOptions | int | None = None,
            on_pass_error: HandlerOptions | Literal["fail", "continue"] | None = None,
            pass_timeout: str | float | timedelta | None = None,
            timeout: str | float | timedelta | None = None,
            wait_between: str | float | timedelta | None = None,
            stop_when: object = None,
            stream: bool | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
            size: int | str | Code | None = None,
            max_bytes: int | str | Code | None = None,
            keep_together: object = None,
            break_at: object = None,
            break_after: object = None,
            drop_leading: bool | None = None,
            group_by: GroupRuleOptions
            | str
            | int
            | Decimal
            | Code
            | Sequence[GroupRuleOptions | str | int | Decimal | Code]
            | None = None,
            distinct_keys: bool | None = None,
            whole_groups: bool | None = None,
            fold: FoldOptions | AnyTemplate | None = None,
            totals: Mapping[str, object] | None = None,
            schema: str | Path | None = None,
            join: JoinOptions | None = None,
            map: object = None,
            filter: object = None,
            sort_by: SortRuleOptions
            | str
            | int
            | Decimal
            | Code
            | Sequence[SortRuleOptions | str | int | Decimal | Code]
            | None = None,
            locale: str | None = None,
            key: object = None,
            sum: object = None,
            valid_if: object = None,
            skip_invalid: bool | None = None,
            expect: ExpectOptions | str | int | Decimal | Code | None = None,
        ) -> None: ...

    class Branch(steps.Branch):
        """Run the first case that holds. The outputs are those of the last step that ran."""

        def __init__(
            self,
            name: str,
            *,
            cases: CaseOptions | Sequence[CaseOptions],
            otherwise: AnyStep | Sequence[AnyStep] | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Call(steps.Call):
        """Run another flow as part of this run. The outputs are that flow's."""

        def __init__(
            self,
            name: str,
            *,
            flow: Flow,
            inputs: Mapping[str, object] | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Flow(flows.Flow):
        """An integration: steps that run in order."""

        def __init__(
            self,
            name: str,
            *,
            description: str | None = None,
            inputs: Mapping[str, InputOptions | Literal["text", "number", "boolean", "date", "file", "any"]]
            | None = None,
            connections: Mapping[str, ConnectionOptions | str | Variable | Mapping[str, Any]] | None = None,
            environments: Mapping[str, EnvironmentOptions] | None = None,
            steps: AnyStep | Sequence[AnyStep],
            outputs: Mapping[str, object] | None = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
            read_back: ReadBackOptions | Sequence[ReadBackOptions] | None = None,
            locale: str | None = None,
            namespaces: Mapping[str, str] | None = None,
            dialect: Literal["standard", "workday"] | None = None,
            tenant: Mapping[str, Any] | Options | None = None,
            max_concurrency: int | None = None,
            max_depth: int | None = None,
        ) -> None: ...

    class Group(steps.Group):
        """Run steps as one, under one handler or condition. The outputs are those of the last."""

        def __init__(
            self,
            name: str,
            *,
            steps: AnyStep | Sequence[AnyStep],
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Http(steps.Http):
        """Make an HTTP call. GET, HEAD, Workday's `Get_*` and WQL queries are reads; all else is a write."""

        def __init__(
            self,
            name: str,
            *,
            method: Literal[
                "get",
                "head",
                "post",
                "put",
                "patch",
                "delete",
                "options",
                "GET",
                "HEAD",
                "POST",
                "PUT",
                "PATCH",
                "DELETE",
                "OPTIONS",
            ]
            | None = None,
            query: Mapping[str, AnyTemplate] | None = None,
            content_type: str | None = None,
            workday: bool | None = None,
            multipart: FormPartOptions | Sequence[FormPartOptions] | None = None,
            statuses: int | str | Sequence[int | str] | None = None,
            fail_on_read: bool | None = None,
            connection: str | None = None,
            url: AnyTemplate | None = None,
            headers: Mapping[str, AnyTemplate] | None = None,
            body: object = None,
            text: AnyTemplate | None = None,
            schema: str | Path | None = None,
            effect: Literal["read", "write"] | None = None,
            safe_to_repeat: bool | None = None,
            every_run: bool | None = None,
            destination: AnyTemplate | None = None,
            secret: bool | None = None,
            results: ResultsOptions | str | Code | None = None,
            trust_status: bool | None = None,
            job: PolledJobOptions | None = None,
            lookup: LookupOptions | Literal["applicants", "journals"] | None = None,
            lookup_after: str | float | timedelta | None = None,
            paging: PagingOptions
            | Literal["offset", "page", "cursor", "link", "workday_soap", "workday_rest", "wql", "report"]
            | None = None,
            response_format: Literal["xml", "json", "csv", "text"] | None = None,
            fail_on_status: bool | None = None,
            retry: RetryOptions | int | None = None,
            timeout: str | float | timedelta | None = None,
            connect_timeout: str | float | timedelta | None = None,
            response_timeout: str | float | timedelta | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Log(steps.Log):
        """Add a message to the run's log, or a row to a log file that `system.namedLogFile(name)` reads."""

        def __init__(
            self,
            name: str,
            *,
            message: AnyTemplate | None = None,
            level: Literal["debug", "info", "warning", "error"] | None = None,
            file: AnyTemplate | None = None,
            row: Mapping[str, object] | None = None,
            separator: str | None = None,
            quote: str | None = None,
            escape: str | None = None,
            header: bool | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Loop(steps.Loop):
        """Run the body once for each record, which it sees as `item`, numbered by `data.<name>.itemNumber`."""

        def __init__(
            self,
            name: str,
            *,
            items: object,
            skip_delivered: bool | None = None,
            skip_unchanged: bool | None = None,
            resend_delivered: bool | None = None,
            stage: bool | None = None,
            steps: AnyStep | Sequence[AnyStep] | None = None,
            aggregate: Mapping[str, AggregationOptions | Literal[True, "count"]] | None = None,
            result: object = None,
            concurrency: int | str | Code | None = None,
            on_failure: Literal["stop", "continue", "stop_on_error"] | None = None,
            tolerate: ToleranceOptions | int | str | None = None,
            retry: RetryOptions | int | None = None,
            on_pass_error: HandlerOptions | Literal["fail", "continue"] | None = None,
            pass_timeout: str | float | timedelta | None = None,
            timeout: str | float | timedelta | None = None,
            wait_between: str | float | timedelta | None = None,
            stop_when: object = None,
            stream: bool | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
            join: JoinOptions | None = None,
            map: object = None,
            filter: object = None,
            sort_by: SortRuleOptions
            | str
            | int
            | Decimal
            | Code
            | Sequence[SortRuleOptions | str | int | Decimal | Code]
            | None = None,
            locale: str | None = None,
            key: object = None,
            sum: object = None,
            valid_if: object = None,
            skip_invalid: bool | None = None,
            expect: ExpectOptions | str | int | Decimal | Code | None = None,
        ) -> None: ...

    class Parallel(steps.Parallel):
        """Run named branches, or the same steps for each item, side by side."""

        def __init__(
            self,
            name: str,
            *,
            branches: NamedBranchOptions | Sequence[NamedBranchOptions] | None = None,
            for_each: object = None,
            mode: Literal["wait-all", "fail-fast"] | None = None,
            steps: AnyStep | Sequence[AnyStep] | None = None,
            aggregate: Mapping[str, AggregationOptions | Literal[True, "count"]] | None = None,
            result: object = None,
            concurrency: int | str | Code | None = None,
            on_failure: Literal["stop", "continue", "stop_on_error"] | None = None,
            tolerate: ToleranceOptions | int | str | None = None,
            retry: RetryOptions | int | None = None,
            on_pass_error: HandlerOptions | Literal["fail", "continue"] | None = None,
            pass_timeout: str | float | timedelta | None = None,
            timeout: str | float | timedelta | None = None,
            wait_between: str | float | timedelta | None = None,
            stop_when: object = None,
            stream: bool | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Python(steps.Python):
        """Call a Python function. Its parameters are filled by name: `item`, `batch`, `inputs`, `data`."""

        def __init__(
            self,
            name: str,
            *,
            function: str | Code,
            effect: Literal["write", "read", "none"] | None = None,
            secret: bool | None = None,
            safe_to_repeat: bool | None = None,
            destination: AnyTemplate | None = None,
            retry: RetryOptions | int | None = None,
            lookup: str | Code | None = None,
            lookup_after: str | float | timedelta | None = None,
            in_sandbox: bool | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Signal(steps.Signal):
        """Pause the run until `orchestrate signal` names this step."""

        def __init__(
            self,
            name: str,
            *,
            message: AnyTemplate | None = None,
            deadline: str | float | timedelta | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Soap(steps.Soap):
        """Make a SOAP call. The body is the payload; the envelope and the credentials go on as it leaves."""

        def __init__(
            self,
            name: str,
            *,
            wsdl: str | Path | None = None,
            operation: str | None = None,
            arguments: Mapping[str, Any] | Options | None = None,
            service: str | None = None,
            version: str | None = None,
            validate_only: object = None,
            soap_version: Literal["1.1", "1.2"] | None = None,
            action: str | None = None,
            soap_header: AnyTemplate | None = None,
            connection: str | None = None,
            url: AnyTemplate | None = None,
            headers: Mapping[str, AnyTemplate] | None = None,
            body: object = None,
            text: AnyTemplate | None = None,
            schema: str | Path | None = None,
            effect: Literal["read", "write"] | None = None,
            safe_to_repeat: bool | None = None,
            every_run: bool | None = None,
            destination: AnyTemplate | None = None,
            secret: bool | None = None,
            results: ResultsOptions | str | Code | None = None,
            trust_status: bool | None = None,
            job: PolledJobOptions | None = None,
            lookup: LookupOptions | Literal["applicants", "journals"] | None = None,
            lookup_after: str | float | timedelta | None = None,
            paging: PagingOptions
            | Literal["offset", "page", "cursor", "link", "workday_soap", "workday_rest", "wql", "report"]
            | None = None,
            response_format: Literal["xml", "json", "csv", "text"] | None = None,
            fail_on_status: bool | None = None,
            retry: RetryOptions | int | None = None,
            timeout: str | float | timedelta | None = None,
            connect_timeout: str | float | timedelta | None = None,
            response_timeout: str | float | timedelta | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Store(steps.Store):
        """Keep a document with the run, or in `--out`. A parent sees it among its child's `documents`."""

        def __init__(
            self,
            name: str,
            *,
            document: object = None,
            logs: bool | None = None,
            title: AnyTemplate | None = None,
            labels: object = None,
            attach: object = None,
            columns: Mapping[str, object] | None = None,
            exact: bool | None = None,
            encoding: str | None = None,
            line_ending: Literal["lf", "crlf"] | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Template(steps.Template):
        """Fill in a template. The document is the output `message`."""

        def __init__(
            self,
            name: str,
            *,
            text: AnyTemplate,
            format: Literal["xml", "json", "csv", "text"] | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Trigger(steps.Trigger):
        """Run a child integration, with its own run id, log and documents, and wait for it."""

        def __init__(
            self,
            name: str,
            *,
            document: AttachmentOptions
            | str
            | int
            | Decimal
            | Code
            | Sequence[AttachmentOptions | str | int | Decimal | Code]
            | None = None,
            await_imports: bool | None = None,
            fail_with_child: bool | None = None,
            assumed: bool | None = None,
            flow: Flow,
            inputs: Mapping[str, object] | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Validate(steps.Validate):
        """Check rules and report those that fail, without failing. Follow it with an assert or a branch."""

        def __init__(
            self,
            name: str,
            *,
            rules: RuleOptions | Sequence[RuleOptions],
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Values(steps.Values):
        """Compute named values. Each is an output, and can read those before it."""

        def __init__(
            self,
            name: str,
            *,
            set: Mapping[str, object],
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Wait(steps.Wait):
        """Wait. A plan does not, and a resumed run waits only for what is left."""

        def __init__(
            self,
            name: str,
            *,
            duration: str | float | timedelta,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class While(steps.While):
        """Repeat the body while a condition holds, or until one does. Reaching `max_passes` first is a failure."""

        def __init__(
            self,
            name: str,
            *,
            condition: object = None,
            until: object = None,
            max_passes: int,
            steps: AnyStep | Sequence[AnyStep] | None = None,
            aggregate: Mapping[str, AggregationOptions | Literal[True, "count"]] | None = None,
            result: object = None,
            concurrency: int | str | Code | None = None,
            on_failure: Literal["stop", "continue", "stop_on_error"] | None = None,
            tolerate: ToleranceOptions | int | str | None = None,
            retry: RetryOptions | int | None = None,
            on_pass_error: HandlerOptions | Literal["fail", "continue"] | None = None,
            pass_timeout: str | float | timedelta | None = None,
            timeout: str | float | timedelta | None = None,
            wait_between: str | float | timedelta | None = None,
            stop_when: object = None,
            stream: bool | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class Xslt(steps.Xslt):
        """Transform XML with a stylesheet. The result is the output `message`; `notes` has each xsl:message."""

        def __init__(
            self,
            name: str,
            *,
            stylesheet: str | Path,
            document: object,
            parameters: Mapping[str, object] | None = None,
            files: str | Path | Sequence[str | Path] | None = None,
            format: Literal["xml", "json", "csv", "text"] | None = None,
            when: object = None,
            on_error: HandlerOptions | Literal["fail", "continue"] | None = None,
        ) -> None: ...

    class RecordResult(outcomes.RecordResult):
        """What became of one record: "accepted", "rejected", "unknown", or "try_again" to have it sent again."""

        def __new__(
            cls,
            outcome: Literal["accepted", "rejected", "unknown", "not_sent", "try_again"] | outcomes.Outcome,
            message: str | None = "",
            id: object = "",
            warning: str | None = "",
        ) -> Self: ...

    def batches(
        source: object,
        *,
        inputs: Mapping[str, Any] | None = None,
        namespaces: Mapping[str, str] | None = None,
        size: int | str | Code | None = None,
        max_bytes: int | str | Code | None = None,
        keep_together: object = None,
        break_at: object = None,
        break_after: object = None,
        drop_leading: bool | None = None,
        group_by: GroupRuleOptions
        | str
        | int
        | Decimal
        | Code
        | Sequence[GroupRuleOptions | str | int | Decimal | Code]
        | None = None,
        distinct_keys: bool | None = None,
        whole_groups: bool | None = None,
        fold: FoldOptions | AnyTemplate | None = None,
        totals: Mapping[str, object] | None = None,
        schema: str | Path | None = None,
        join: JoinOptions | None = None,
        map: object = None,
        filter: object = None,
        sort_by: SortRuleOptions
        | str
        | int
        | Decimal
        | Code
        | Sequence[SortRuleOptions | str | int | Decimal | Code]
        | None = None,
        locale: str | None = None,
        key: object = None,
        sum: object = None,
        valid_if: object = None,
        skip_invalid: bool | None = None,
        expect: ExpectOptions | str | int | Decimal | Code | None = None,
        template: AnyTemplate | None = None,
        header: AnyTemplate | None = None,
        separator: AnyTemplate | None = None,
        footer: AnyTemplate | None = None,
        format: Literal["xml", "json", "jsonl", "csv", "text"] | None = None,
    ) -> Batches:
        """Cut any source, iterable or frame lazily, with the options of a batch loop."""

    def load(file: str | Path, tenant: str | Path | None = None) -> Flow:
        """Read a YAML flow or a Workday export, and its children. A FlowError lists every mistake in them."""

    def read(
        file: File | Sequence[FileName],
        items: str | None = None,
        namespaces: Mapping[str, str] | None = None,
        format: str | None = None,
        *,
        encoding: str | None = None,
        separator: str | None = None,
        quote: str | None = None,
        header: bool | None = None,
        columns: str | Sequence[str] | None = None,
        sheet: str | None = None,
        skip: int | None = None,
        trailer: int | None = None,
        header_rows: int | None = None,
        total_rows: Literal["drop", "keep"] | None = None,
        hidden_rows: Literal["drop", "keep"] | None = None,
        merged: str | None = None,
        layout: str | Path | None = None,
        mixed_columns: bool | None = None,
        nest_by: str | None = None,
        child_sheets: str | Sequence[str] | None = None,
        struck_rows: Literal["drop", "keep"] | None = None,
    ) -> Source:
        """The records of a file, a folder, a glob, a zip, a list of those, an open file or bytes, read lazily."""

    __all__ = [
        "Approval",
        "Assert",
        "AwaitImport",
        "BatchLoop",
        "Branch",
        "Call",
        "Flow",
        "Group",
        "Http",
        "Log",
        "Loop",
        "Parallel",
        "Python",
        "RecordResult",
        "Signal",
        "Soap",
        "Store",
        "Template",
        "Trigger",
        "Validate",
        "Values",
        "Wait",
        "While",
        "Xslt",
        "batches",
        "load",
        "read",
    ]
