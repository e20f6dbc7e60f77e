import stat
import time

import pytest

from samehand.console import tokens
from samehand.console.responses import ROLES
from samehand.console.web import MAX_BODY_BYTES, ROUTES
from tests.console.running import running

OPEN_TO_ANYONE = {("POST", "/api/session"), ("GET", "/sign-in"), ("POST", "/api/webhooks/{name}")}
VIEWERS_MAY_CHANGE = {"/api/session", "/api/session/link"}
ONLY_OPERATORS = ("/api/audit", "/audit", "/admin", "/api/forget", "/api/history", "/api/exempt")
GUARDED = [route for route in ROUTES if (route.method, route.path) not in OPEN_TO_ANYONE]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running(tmp_path_factory.mktemp("guard"), url="https://console.example") as console:
        console.secrets = {role: console.token(f"a-{role}", role) for role in (*ROLES, "ingest")}
        yield console


def path_of(route):
    return route.path.replace("{id}", "abcdef").replace("{name}", "nobody")


def sign_in(console, secret, **headers):
    answer = console.http.post("/api/session", json={"secret": secret}, headers=headers)
    console.http.cookies.clear()
    return answer


def cookie(console, secret):
    return {"Cookie": sign_in(console, secret).headers["set-cookie"].partition(";")[0]}


@pytest.mark.parametrize("route", GUARDED, ids=lambda route: f"{route.method} {route.path}")
def test_every_route_refuses_a_missing_wrong_or_weak_token(shared, route):
    method, path = route.method, path_of(route)
    for refused in (shared.http.request(method, path), shared.request(method, path, "wrong")):
        if path.startswith("/api/"):
            assert refused.status_code == 401
        else:
            assert refused.headers["location"].startswith("/sign-in?next=")
    weak = ROLES[:-1] if route.role == "ingest" else (*ROLES[: ROLES.index(route.role)], "ingest")
    for role in weak:
        assert shared.request(method, path, shared.secrets[role]).status_code == 403
    if "backup" not in path and route.role != "ingest":
        answer = shared.request(method, path, shared.secrets[route.role])
        assert answer.status_code in (200, 204, 303, 404, 422)


def test_an_ingest_token_only_sends_posts_and_cannot_sign_in(shared):
    assert [route.path for route in ROUTES if route.role == "ingest"] == ["/api/posts"]
    assert shared.request("POST", "/api/posts", shared.secrets["ingest"], json=[]).is_success
    assert sign_in(shared, shared.secrets["ingest"]).status_code == 401


def test_roles_are_as_documented():
    for route in GUARDED:
        changes = route.method != "GET"
        if changes and route.path not in VIEWERS_MAY_CHANGE:
            assert route.role != "viewer", route.path
        if route.path.startswith(ONLY_OPERATORS) or (
            changes and route.path.startswith(("/api/watchlist", "/api/tokens"))
        ):
            assert route.role == "operator", route.path


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json", "/static/../schema.sql"])
def test_the_framework_serves_nothing_of_its_own(shared, path):
    assert shared.http.get(path.replace("..", "%2e%2e")).status_code == 404


def test_a_cookie_works_only_from_the_consoles_own_pages(shared):
    session = cookie(shared, shared.secret)

    def status(method, path, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return shared.http.request(method, path, headers=session | named).status_code

    assert status("POST", "/api/session/link", origin=shared.url) == 200
    assert status("POST", "/api/session/link", origin="https://console.example") == 200
    for origin in ("https://other.example", "http://127.0.0.1:1", "null"):
        assert status("POST", "/api/session/link", origin=origin) == 403
    assert status("POST", "/api/session/link") == 403
    assert status("GET", "/api/alerts", sec_fetch_site="same-site", sec_fetch_dest="script") == 403
    assert status("GET", "/alerts", sec_fetch_site="cross-site", sec_fetch_dest="document") == 200
    export = ("GET", "/api/export")
    assert status(*export, sec_fetch_site="cross-site", sec_fetch_dest="document") == 403
    assert status(*export, sec_fetch_site="same-origin", sec_fetch_dest="document") == 200
    assert sign_in(shared, shared.secret, origin="https://other.example").status_code == 403


def test_a_browser_may_use_only_the_consoles_own_host_names(shared):
    session = cookie(shared, shared.secret)
    for host, expected in {"other.example": 403, "[": 403, "console.example": 200}.items():
        assert (
            shared.http.get("/api/alerts", headers=session | {"Host": host}).status_code == expected
        )
    by_token = {"Authorization": f"Bearer {shared.secret}", "Host": "console:8470"}
    assert shared.http.get("/api/alerts", headers=by_token).status_code == 200


def test_cookies_and_answers_carry_their_protections(shared):
    answer = sign_in(shared, shared.secret)
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(answer.headers["set-cookie"].split("; "))
    for path in ("/sign-in", "/api/alerts", "/static/console.js", "/nowhere"):
        headers = shared.http.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"


def test_a_link_works_once_within_its_time_and_is_no_token(shared, monkeypatch):
    def code():
        return shared.api("POST", "/session/link")["link"].partition("#")[2]

    once = code()
    assert shared.request("GET", "/api/alerts", once).status_code == 401
    assert [sign_in(shared, once).status_code for _ in range(2)] == [200, 401]
    monkeypatch.setitem(tokens.LIFETIMES, "link", 0)
    late = code()
    time.sleep(0.01)
    assert sign_in(shared, late).status_code == 401


def test_signing_out_and_revoking_end_a_session(shared):
    secret = shared.token("leaver", "viewer")
    first, second = cookie(shared, secret), cookie(shared, secret)
    shared.http.delete("/api/session", headers=first | {"Origin": shared.url})
    assert shared.http.get("/api/alerts", headers=first).status_code == 401
    assert shared.http.get("/api/alerts", headers=second).status_code == 200
    shared.run("token", "revoke", "Leaver")
    assert shared.http.get("/api/alerts", headers=second).status_code == 401
    assert shared.request("GET", "/api/alerts", secret).status_code == 401


def test_revoking_the_local_token_replaces_it(console):
    console.run("token", "revoke", "admin")
    assert console.request("GET", "/api/alerts").status_code == 401
    assert '"admin"' in console.run("token", "list").stdout


def test_a_tokens_name_is_its_own(shared):
    assert "already" in shared.run("token", "create", "A-viewer", code=1).stderr
    assert "service itself" in shared.run("token", "create", "samehand", code=1).stderr
    assert shared.request("GET", "/api/alerts", shared.secrets["viewer"]).is_success


def test_secrets_are_hashed_and_the_folder_is_private(shared):
    assert not any(secret.encode() in shared.on_disk() for secret in shared.secrets.values())
    folder = shared.folder / "console"
    assert all(stat.S_IMODE(one.stat().st_mode) & 0o077 == 0 for one in (folder, *folder.iterdir()))


def test_a_large_or_broken_body_is_refused_without_being_repeated(shared):
    json = {"Content-Type": "application/json"}
    for body, status in [(b" " * (MAX_BODY_BYTES + 1), 413), (b"[" * 100_000, 400), (b"{", 422)]:
        assert shared.http.post("/api/session", content=body, headers=json).status_code == status
    for body in (b'{"secret": "\\ud800"}', b'{"secret": ["hush"]}', b'{"\\ud800": 1}'):
        answer = shared.http.post("/api/session", content=body, headers=json)
        assert answer.status_code == 422
        assert "hush" not in answer.text
    unlabelled = shared.http.post("/api/session", content=b'{"secret": "hush"}')
    assert (unlabelled.status_code, "Content-Type" in unlabelled.text) == (415, True)


def test_the_openapi_document_is_whole(shared):
    document = shared.api("GET", "/openapi.json")
    listed = {(m.upper(), path) for path, methods in document["paths"].items() for m in methods}
    assert listed == {(r.method, r.path) for r in ROUTES if r.path.startswith("/api/")}

    def references(value):
        if isinstance(value, dict):
            yield from [value["$ref"]] if "$ref" in value else references(list(value.values()))
        elif isinstance(value, list):
            for item in value:
                yield from references(item)

    used = {reference.removeprefix("#/components/schemas/") for reference in references(document)}
    assert {"Alert", "Judgement", "Receipt"} <= used <= document["components"]["schemas"].keys()
