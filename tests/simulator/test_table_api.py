import pytest

from tests.support.simulator import NOW, event


@pytest.fixture
def _hundred(instance):
    instance.insert("sysevent", (event(f"e{number:02}") for number in range(100)))


def names(reply):
    return [row["name"] for row in reply.json()["result"]]


def test_no_match(table, http):
    reply = table()
    assert (reply.json(), reply.headers["X-Total-Count"], reply.links) == ({"result": []}, "0", {})
    assert http.get("/api/now/v1/table/sysevent").status_code == 404


@pytest.mark.usefixtures("_hundred")
def test_links_lead_through_the_pages(table, http):
    pages = [table(query="ORDERBYDESCname", limit=40)]
    while "next" in pages[-1].links:
        pages.append(http.get(pages[-1].links["next"]["url"]))
    assert [name for page in pages for name in names(page)] == [f"e{n:02}" for n in reversed(range(100))]
    assert [list(page.links) for page in pages[::2]] == [["first", "next", "last"], ["first", "prev", "last"]]
    assert table(limit=40).headers["X-Total-Count"] == "100"
    assert table(limit=40, no_count="true").headers["X-Total-Count"] == "40"


@pytest.mark.usefixtures("_hundred")
def test_paging_without_a_unique_key_loses_rows(table):
    def distinct(query):
        return len(
            {name for at in range(0, 100, 25) for name in names(table(query=query, limit=25, offset=at))}
        )

    assert distinct("ORDERBYsys_created_on") < 100
    assert distinct("ORDERBYsys_created_on^ORDERBYsys_id") == 100


@pytest.mark.usefixtures("_hundred")
def test_the_limit_comes_before_the_row_acl(instance, table):
    instance.switches.hidden_rows["sysevent"] = "name<e12"
    first = table(query="ORDERBYname", limit=10)
    assert (names(first), first.headers["X-Total-Count"]) == ([], "100")
    assert len(names(table(query="ORDERBYname", limit=10, offset=10))) == 8


@pytest.mark.usefixtures("_hundred")
def test_limits(server, table, http):
    long_query = "name!=" + "x" * 4000
    assert table(limit=0).status_code == 400
    assert table(query=long_query, limit=1).json()["error"]["message"] == "Pagination not supported"
    assert table(query=long_query, limit=1, suppress_pagination_header="true").status_code == 200
    url = f"{server.url}/api/now/table/sysevent?name="
    assert [http.get(url.ljust(length, "x")).status_code for length in (8218, 8219)] == [200, 414]


@pytest.mark.usefixtures("_hundred")
def test_plain_parameters_are_a_query(http):
    assert names(http.get("/api/now/table/sysevent?name=e07&state=ready")) == ["e07"]


def test_unknown_and_unreadable_fields_are_left_out(instance, table):
    instance.insert("sysevent", [event(parm1="secret")])
    instance.switches.unreadable_fields.add("sysevent.parm1")
    assert table(fields="queue,parm1,nothing").json() == {"result": [{"queue": ""}]}


def test_forms_of_values(instance, server, table):
    instance.switches.user_zone = "Asia/Tokyo"
    parent = instance.add("sys_trigger", name="template")
    instance.add("sys_trigger", parent=parent, state=-1, next_action=NOW + 0.9, processing_duration=1500)
    link = f"{server.url}/api/now/table/sys_trigger/{parent}"

    def values(**params):
        fields = "parent,state,next_action,processing_duration"
        return list(
            table("sys_trigger", query="state=-1", fields=fields, **params).json()["result"][0].values()
        )

    assert values() == [{"link": link, "value": parent}, "-1", "2026-11-01 12:00:00", "1500"]
    assert values(exclude_reference_link="true")[0] == parent
    shown = [{"link": link, "display_value": "template"}, "Error", "2026-11-01 21:00:00", "1,500"]
    assert values(display_value="true") == shown
    assert values(display_value="all")[1] == {"display_value": "Error", "value": "-1"}


def test_an_incident_is_opened_and_keeps_its_work_notes(instance, http):
    opened = http.post("/api/now/table/incident", json={"urgency": "1", "work_notes": "late", "u_no": "x"})
    record = opened.json()["result"]
    assert (opened.status_code, record["number"], record["urgency"]) == (201, "INC0010001", "1")
    assert "u_no" not in record
    url = opened.headers["Location"]
    assert http.patch(url, json={"work_notes": "better"}).json()["result"]["work_notes"] == ""
    assert http.put(url, json={"state": 7}).json()["result"]["active"] == "false"
    assert instance.work_notes(record["sys_id"]) == ["late", "better"]
    assert (
        "(Work notes)\nbetter" in http.get(f"{url}?sysparm_display_value=true").json()["result"]["work_notes"]
    )


def test_refused_writes(instance, http):
    url = "/api/now/table/incident"
    assert http.post(url, data={"urgency": "1"}).status_code == 415
    assert http.post(url, content="{", headers={"Content-Type": "application/json"}).status_code == 400
    assert http.patch(f"{url}/nothing", json={}).status_code == 404
    assert [http.post(url, json={"sys_id": "a" * 32}).status_code for _ in range(2)] == [201, 403]
    instance.switches.read_only_tables.add("*")
    assert http.post(url, json={}).status_code == 403
    assert instance.count("incident") == 1


def test_unknown_paths_methods_and_media_types(http):
    assert http.get("/api/now/nothing").status_code == 400
    assert http.post("/api/now/stats/sysevent").status_code == 405
    assert http.get("/api/now/table/sysevent", headers={"Accept": "text/csv"}).status_code == 406


def test_tables_and_columns_can_be_added(instance, table):
    instance.add_table("u_order", {"u_total": "float"})
    instance.add_table("u_order", {"u_due": "datetime"})
    instance.add("u_order", u_total=2.5, u_due="2026-01-02 03:04:05")
    reply = table("u_order", query="u_total>2", fields="u_total,u_due")
    assert reply.json()["result"] == [{"u_total": "2.5", "u_due": "2026-01-02 03:04:05"}]
    with pytest.raises(KeyError, match="u_order has no column u_typo"):
        instance.add("u_order", u_typo=1)
