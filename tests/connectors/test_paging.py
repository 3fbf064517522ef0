"""A paged read gives every record once, or says that it is incomplete."""

from datetime import UTC, datetime
from itertools import count

import pytest
from lxml import etree
from servers import Answer, Server, soap

from orchestrate.connectors import Paging, Request, SoapCall
from orchestrate.errors import FlowError, InputError, StepError
from orchestrate.expressions import Scope

WD = 'xmlns="urn:com.workday/bsvc"'


def page(*ids, **more):
    return {"data": [{"id": id_} for id_ in ids], **more}


@pytest.fixture
def source(fetch_from):
    def source(server, style, request=None, scope=None, **options):
        if style in ("offset", "page", "cursor", "link"):
            options.setdefault("items", "$.data")
        request = request or Request("GET", f"{server.url}/list")
        fetch = fetch_from(server.url, token="abc")
        return Paging(style, **options).source(request, fetch, scope or Scope(), "List")

    return source


def ids(records):
    return [int(record["id"]) for record in records]


def queries(server):
    return [request.target.partition("?")[2] for request in server.requests]


def test_offsets_follow_what_was_received_until_an_empty_page(source):
    with Server(page(1, 2), page(3), page(4, 5), page()) as server:
        assert ids(source(server, "offset", page_size=3)) == [1, 2, 3, 4, 5]
    assert queries(server) == [f"offset={offset}&limit=3" for offset in (0, 2, 3, 5)]


def test_pages_are_fetched_only_when_wanted(source):
    with Server(page(1, 2), page(3)) as server:
        records = iter(source(server, "page"))
        assert server.requests == []
        next(records)
    assert queries(server) == ["page=1"]


def test_a_short_or_empty_page_is_not_the_last_while_more_are_announced(source):
    with Server(page(1, 2, 3, n=4), page(4, 5, n=4), page(n=4), page(6, n=4)) as server:
        assert ids(source(server, "page", pages="$.n", start=0)) == [1, 2, 3, 4, 5, 6]
    assert queries(server) == ["page=0", "page=1", "page=2", "page=3"]


def test_an_empty_page_with_a_cursor_is_not_the_end(source):
    with Server(page(1, 2, t="t2"), {"t": "t+3"}, page(3, t=None)) as server:
        assert ids(source(server, "cursor", next="$.t")) == [1, 2, 3]
    assert queries(server) == ["", "cursor=t2", "cursor=t%2B3"]


def test_a_reused_cursor_that_brings_new_records_is_read_to_the_end(source):
    with Server(page(1, t="same"), page(2, t="same"), page(3)) as server:
        request = Request("POST", server.url, {}, b'{"min": 1.10}')
        assert ids(source(server, "cursor", request, next="$.t", in_body=True)) == [1, 2, 3]
    assert server.requests[2].body == b'{"min":1.10,"cursor":"same"}'


@pytest.mark.parametrize("last_link", ["/p3", "/p2"])
def test_a_link_that_repeats_is_named_and_nothing_is_passed_on_twice(source, last_link):
    pages = {"/list": page(1, 2, to="/p2"), "/p2": page(3, 4, to="/p3"), "/p3": page(5, 6, to=last_link)}
    read = []
    with Server(lambda request: pages[request.path]) as server:
        records = source(server, "link", next="$.to")
        with pytest.raises(
            InputError, match=f"incomplete after 6 records: the next link {last_link} repeats"
        ):
            read.extend(records)
    assert (ids(read), len(server.requests)) == ([1, 2, 3, 4, 5, 6], 4)


def test_a_link_header_is_followed_to_another_origin_without_credentials(source):
    with Server([{"id": 2}]) as other:
        links = f'</first>; rel="prev", <{other.url}/b?x=1,2>; title="t"; rel="next"'
        with Server(Answer(200, [{"id": 1}], {"Link": links})) as server:
            request = Request("GET", server.url, {"X-Key": "k"})
            assert ids(source(server, "link", request, items=None)) == [1, 2]
    assert other.requests[0].target == "/b?x=1,2"
    assert not {"Authorization", "X-Key"} & set(other.requests[0].headers)


def test_a_next_path_that_never_matches_is_noted(source):
    with Server(page(1, after="t")) as server:
        records = source(server, "cursor", next="$.token")
        assert ids(records) == [1]
    assert "names no next one in $.token" in records.notes[0].message


@pytest.mark.parametrize("items", ["$.data", "$.data[*]"])
def test_one_object_where_a_list_was_expected_is_one_record(source, items):
    with Server(page(1, 2), {"data": {"id": 3, "n": "c"}}, {"data": None}) as server:
        assert ids(source(server, "page", items=items)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("pages", "options", "message"),
    [
        (
            [page(1, 2, total=6), page(4, 5, total=6), page(6, 1, total=6)],
            {"total": "$.total", "key": "item.id"},
            '5 distinct, key "1" seen twice, 1 missing',
        ),
        ([page(1, total=3), page(total=3)], {"total": "$.total"}, "states 3 records, but has no more"),
        ([page(1, 2, total=1)], {"total": "$.total"}, "but gives more"),
        ([page(1, total=3), page(3, total=2)], {"total": "$.total"}, "went from 3 to 2"),
        ([page(1)], {"total": "header:X-Total"}, "no total at header:X-Total"),
        ([page(1, 2)], {}, 'page 2 repeats page 1. Check that the server takes "offset"'),
        ([page(1), {"note": "busy"}], {}, r"nothing at \$.data"),
        ([page(1), page(2), page(3)], {"max_pages": 2}, r"more pages than max_pages \(2\)"),
        (["<R><r>1</r></R>", "<Error/>"], {"items": "/R/r"}, "page 2 is a Error"),
        (["<R><r>1</r><r>2</r></R>"], {"items": "/R/row"}, "/R/row"),
        ([page(1)], {"items": None}, "Give the path of its records"),
    ],
)
def test_a_read_that_may_be_short_or_doubled_is_an_error(source, pages, options, message):
    with Server(*pages) as server, pytest.raises(InputError, match=message):
        list(source(server, "offset", **options))


def test_a_refused_page_is_not_an_empty_one(source):
    with Server(page(1), Answer(400, "No.")) as server, pytest.raises(StepError, match=r"page 2: .*400: No"):
        list(source(server, "offset"))


@pytest.mark.parametrize(
    "echo", ["", "<As_Of_Entry_DateTime>2031-05-06T07:08:09.000+00:00</As_Of_Entry_DateTime>"]
)
def test_later_workday_pages_are_as_of_the_first_by_the_servers_clock(source, echo):
    def answer(request):
        number = etree.fromstring(request.body).findtext(".//{*}Page")
        totals = "<Total_Results>3</Total_Results><Total_Pages>3</Total_Pages>"
        counts = f"<Response_Results>{totals}</Response_Results>"
        data = f"<Company_Response_Data><Company><id>{number}</id></Company></Company_Response_Data>"
        reply = soap(f"<R {WD}><Response_Filter>{echo}</Response_Filter>{counts}{data}</R>")
        reply.headers["Date"] = f"Tue, 06 May 2031 07:08:{int(number) + (20 if echo else 8):02} GMT"
        return reply

    seconds = count()
    scope = Scope(now=lambda: datetime(2027, 3, 1, 12, 0, next(seconds), tzinfo=UTC))
    payload = (
        f"<Get_Workers_Request {WD}><Request_Criteria/><Former_Worker_Response_Group/></Get_Workers_Request>"
    )
    with Server(answer) as server:
        request = Request("POST", server.url, {}, payload.encode(), SoapCall())
        assert ids(source(server, "workday_soap", request, scope, page_size=1)) == [1, 2, 3]
    windows = [
        etree.fromstring(request.body).find(".//{*}Get_Workers_Request")[1] for request in server.requests
    ]
    assert [list(window.itertext()) for window in windows] == [
        ["1", "1"],
        *(["2031-05-06T07:08:09.000+00:00", number, "1"] for number in "23"),
    ]


def test_an_empty_workday_result_has_no_records(source):
    with Server(soap(f"<R {WD}/>")) as server:
        request = Request("POST", server.url, {}, f"<Get_Workers_Request {WD}/>".encode(), SoapCall())
        assert list(source(server, "workday_soap", request)) == []


@pytest.mark.parametrize(("style", "size"), [("workday_rest", 100), ("wql", 1000)])
def test_workday_rest_and_wql_stop_at_their_total(source, style, size):
    with Server(page(1, 2, total=3), page(3, total=3)) as server:
        assert ids(source(server, style)) == [1, 2, 3]
    assert queries(server) == [f"offset=0&limit={size}", f"offset=2&limit={size}"]


@pytest.mark.parametrize(
    ("format", "body", "expected"),
    [
        ("csv", "id,name\n1,a\n2,b\n", [1, 2]),
        ("json", {"Report_Entry": [{"id": 1}, {"id": 2}]}, [1, 2]),
        ("json", {"Report_Entry": []}, []),
        ("xml", '<Report_Data xmlns="urn:r"><Report_Entry><id>1</id></Report_Entry></Report_Data>', [1]),
    ],
)
def test_a_report_is_one_call(source, format, body, expected):
    with Server(body) as server:
        assert ids(source(server, "report", Request("GET", f"{server.url}/r?format={format}"))) == expected
    assert queries(server) == [f"format={format}"]


def test_paging_that_could_not_go_on_is_refused_when_it_is_built():
    with pytest.raises(FlowError, match="give next"):
        Paging("cursor")
    with pytest.raises(FlowError, match="not a valid JSONPath"):
        Paging("offset", items="$.data[")
