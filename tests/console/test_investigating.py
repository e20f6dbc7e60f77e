"""From an alert to its account, lookalikes, crew and second opinions, in Chromium."""

import re
import threading
import unicodedata
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from samehand.console.comparing import METHOD_WORDS
from samehand.models.comparing import second_opinions
from samehand.models.records import Erase
from samehand.models.schema.alerts import Quote
from tests.console.browser import sign_in, tab
from tests.console.running import NOW, alert, running
from tests.crowd import CREW, crowd
from tests.invented import Writer
from tests.servers import service
from tests.servers.service import until

expect.set_options(timeout=120_000)
MARKUP = '<img src=x onerror="document.title=1">&?#/'
CROWD = crowd()
PHONE = {"viewport": {"width": 380, "height": 700}, "has_touch": True}


@contextmanager
def two_methods():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(second_opinions, "METHODS", ("scap", "ppm"))
        yield


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    with running(tmp_path_factory.mktemp("state")) as started:
        started.service.submit([post for own in CROWD.values() for post in own])
        until(lambda: len(started.service.ledger.samples) >= len(CROWD), "the samples")
        yield started


@pytest.fixture
def page(browser, console):
    with tab(browser, console.url) as opened:
        sign_in(opened, console)
        yield opened


def give_reason(page, reason="case 7"):
    page.locator("[data-reason]").fill(reason)
    page.locator("[data-reason]").press("Enter")


def search(page, typed):
    page.goto("/accounts")
    page.get_by_label("Search").fill(typed)
    page.keyboard.press("Enter")


def fits_the_width(page):
    return page.evaluate("""() => [document.documentElement, ...document.querySelectorAll(".card")]
        .every((box) => box.scrollWidth <= box.clientWidth + 1)""")


def investigate(page, console):
    """Follows the links from a search to a comparison, and to a crew."""
    search(page, "HERON")
    expect(page.locator("h1")).to_have_text("heron")
    assert not console.audit(action="posts", subject="heron")
    give_reason(page)
    expect(page.locator("#posts .post p").first).to_have_text(CROWD["heron"][-1].text)
    expect(page.locator("#posts .chart")).to_have_count(2)
    best = page.locator(".match").first
    expect(best).to_contain_text("Stands out")
    best.locator("[data-habit]").first.hover()
    expect(best.locator("mark.lit").first).to_be_visible()
    for action in ("posts", "similar"):
        assert console.audit(action=action, subject="heron")[-1]["reason"] == "case 7"

    with two_methods():
        best.get_by_role("link", name="Second opinions").click()
        expect(page.locator("#opinions .lede")).to_contain_text("As one of")
    expect(page.get_by_role("cell", name="Shared letter sequences")).to_be_visible()
    expect(page.locator("#opinions mark").first).to_be_visible()
    expect(page.locator("#opinions [data-habit]").first).to_be_visible()
    assert console.audit(action="compare")[0]["reason"] == "case 7"

    page.get_by_role("link", name="Crews", exact=True).click()
    page.get_by_role("button", name="Search all accounts now").click()
    page.locator(".graph").get_by_role("link", name="stoat", exact=True).locator("circle").click()
    page.locator("#crew").get_by_role("link", name="Crew").click()
    lines = page.locator("#graph svg [data-shows]")
    expect(lines).to_have_count(3)
    for line in reversed(lines.all()):
        page.evaluate("scrollTo({top: 0, behavior: 'instant'})")
        box = line.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        pair = line.locator("title").text_content().partition(":")[0].split(" and ")
        expect(page.locator("#evidence .sides h2 a")).to_have_text(pair)
        expect(page.locator("#evidence mark").first).to_be_visible()
    assert console.audit(action="crews")[0]["reason"] == "case 7"


def watch_exempt_and_erase(page):
    for button, sign in (("Watch", "Watched"), ("Exempt", "Exempt"), ("Erase", None)):
        page.wait_for_load_state()
        page.get_by_role("button", name=button, exact=True).click()
        page.keyboard.type(f"why {button}")
        page.keyboard.press("Enter")
        if sign:
            expect(page.locator(".toolbar .tag", has_text=sign)).to_be_visible()


def test_from_a_name_to_its_lookalikes_and_crew(page, console):
    investigate(page, console)
    page.get_by_role("button", name="Watch", exact=True).click()
    page.keyboard.type("a ring")
    page.locator("#watch [name=name]").fill("the three")
    page.keyboard.press("Enter")
    page.wait_for_url("**/watchlist")
    (entry,) = console.service.ledger.entries.values()
    assert sorted(entry.accounts) == sorted(CREW)
    page.goto("/account?name=the+three")
    expect(page).to_have_url(re.compile("/watchlist/author"))
    console.run("watch", "remove", entry.name, "--reason", "a test")


def test_the_same_on_kafka_where_a_deleted_account_leaves_its_crew(browser, kafka, tmp_path):
    with running(tmp_path / "console", kafka=kafka) as console:
        settings = replace(console.app.settings, state=str(tmp_path / "worker"))
        with service.client(settings, workers=1) as cluster, tab(browser, console.url) as page:
            cluster.submit(posts := [post for own in CROWD.values() for post in own])
            cluster.settle(len(posts))
            until(lambda: len(console.service.ledger.samples) >= len(CROWD), "the samples")
            sign_in(page, console)
            investigate(page, console)
            cluster.submit([Erase("vole")])
            until(lambda: "vole" not in console.request("GET", "/parts/crews").text, "the erasure")
            assert "stoat" in console.request("GET", "/parts/crews").text
            page.goto("/account?name=stoat")
            watch_exempt_and_erase(page)
            expect(page.locator("#toast")).to_contain_text("Erased stoat")
            assert "stoat" not in console.request("GET", "/parts/crews").text


def test_search_is_exact_whatever_the_case_or_accents(page, console):
    apart = unicodedata.normalize("NFD", "Zoë_Éclair")
    for name in (apart, "José", "jose", "joseph"):
        console.service.submit(Writer(1).posts(name, 1))
    console.publish(alert("id-17", handle="Núñez.Example"), alert("id-18", handle="nunez.examples"))
    for typed, title in (("@zoe_eclair", apart), ("NUNEZ.example", "Núñez.Example id-17")):
        search(page, typed)
        expect(page.locator("h1")).to_have_text(title)
    search(page, "JOSÉ")
    expect(page.locator("#found a")).to_have_text(["José", "jose"])
    search(page, "josephh")
    expect(page.locator("#found h2")).to_contain_text("No account called josephh")
    expect(page.locator("#found a").first).to_have_text("joseph")
    assert console.audit(action="search", subject="id-17")


def test_an_account_that_only_a_worker_holds_is_found_and_compared_by_handle(page, console):
    console.service.submit([replace(one, handle="Renée") for one in Writer(3).posts("u-905", 3)])
    search(page, "renee")
    page.wait_for_url("**/account?name=u-905")
    give_reason(page)
    expect(page.locator("h1")).to_have_text("Renée u-905")
    with two_methods():
        page.goto("/comparison?known=loner-2&questioned=RENEE")
        expect(page.locator("#opinions .sides h2 a")).to_have_text(["loner-2", "Renée"])


def test_an_account_shows_its_verdicts_and_can_be_exempted_watched_and_erased(page, console):
    console.service.submit([replace(one, text=MARKUP) for one in Writer(2).posts(MARKUP, 1)])
    console.publish(first := alert(MARKUP, "egret"), alert(MARKUP, "crane", None, kind="copy"))
    console.run("alerts", "verdict", first.id, "unsure", "--note", "too few <b>posts</b>")
    page.goto(f"/alerts/{first.id}")
    page.locator(".sides h2 a").first.click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#alerts .post")).to_contain_text(["few <b>posts</b>", "copies text from"])
    give_reason(page)
    expect(page.locator("#posts .post p")).to_have_text(MARKUP)
    expect(page.locator("#matches")).to_contain_text("distinct posts")

    watch_exempt_and_erase(page)
    expect(page.locator("#toast")).to_contain_text("Removed 2 alerts")
    erased = console.request("GET", "/account", params={"name": MARKUP}).text
    assert "This account was erased" in erased
    search(page, MARKUP)
    expect(page.locator("#found h2")).to_contain_text("No account called")


def test_a_viewer_sees_an_accounts_alerts_but_looks_nothing_up(console):
    console.publish(lead := alert("loner-3", "egret"))
    viewer = console.token("viv", "viewer")
    shown = console.request("GET", "/account?name=loner-3", viewer).text
    assert (lead.id in shown, "/parts/" in shown) == (True, False)
    assert console.audit(action="view", subject="loner-3")[0]["actor"] == "viv"
    for part in ("posts?account=vole", "similar?to=vole", "accounts?q=vole", "comparison"):
        assert console.request("GET", f"/parts/{part}", viewer).status_code == 403


def test_a_lookup_takes_no_blank_reason_and_a_fault_is_named_by_its_label(page, console):
    asked = {"account": "vole", "reason": " "}
    assert console.request("GET", "/parts/posts", params=asked).status_code == 422
    page.goto("/account?name=vole")
    page.locator("[data-reason]").evaluate("field => field.removeAttribute('maxlength')")
    give_reason(page, "long " * 300)
    expect(page.locator("#posts")).to_have_text("“Reason” should have at most 1000 characters.")


def test_pasted_text_finds_its_author_and_outlasts_a_refusal_and_a_sign_in(page, console):
    page.get_by_role("link", name="Similar", exact=True).click()
    page.locator("[name=text]").fill("too little")
    give_reason(page, "a leaflet")
    expect(page.locator("#matches")).to_contain_text("distinct posts")
    expect(page.locator("[name=text]")).to_have_value("too little")
    page.locator("[name=text]").fill("\n\n".join(post.text for post in Writer(105).posts("x", 20)))
    page.context.clear_cookies()
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#matches").get_by_role("link", name="Sign in")).to_be_visible()
    sign_in(page.context.new_page(), console)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".match summary a").first).to_have_text("loner-5")
    assert console.audit(action="similar")[1]["detail"] == "20 pasted posts"


def test_pages_do_not_wait_for_a_busy_engine(page, console):
    page.goto("/account?name=loner-1")
    give_reason(page)
    console.service.backend.worker.thread.submit((done := threading.Event()).wait)
    try:
        for path in ("/accounts?q=vole", "/similar", "/crews", "/comparison?known=a&questioned=b"):
            assert console.request("GET", path, timeout=20).is_success
        page.goto("/account?name=loner-2")
        expect(page.locator("#posts")).to_have_text("Fetching its posts…")
    finally:
        done.set()
    expect(page.locator("#posts h2").first).to_contain_text("20 kept posts")


def test_second_opinions_on_a_copier_say_why_there_are_none_beside_the_posts(page, console):
    copies = [replace(one, account="parrot", id=f"copy-{one.id}") for one in CROWD["loner-7"]]
    console.service.submit(copies)
    quotes = (Quote(copies[0].id, "parrot", NOW, copies[0].text),)
    console.publish(lead := alert("parrot", "loner-7", None, kind="copy", habits=(), posts=quotes))
    page.goto(f"/alerts/{lead.id}")
    page.get_by_role("link", name="Second opinions").click()
    expect(page.locator("#opinions")).to_contain_text("all copy the first's")
    expect(page.locator("#opinions .sides")).to_contain_text(copies[0].text)
    page.keyboard.press("q")
    page.wait_for_url(f"**/alerts/{lead.id}")
    page.goto("/account?name=parrot")
    page.get_by_role("button", name="Compare", exact=True).click()
    page.keyboard.type("LONER-7\n")
    page.wait_for_url("**/comparison?*")
    give_reason(page)
    expect(page.locator("#opinions .post p", has_text=copies[-1].text)).to_have_count(2)


def test_every_second_opinion_has_a_name_in_words():
    assert METHOD_WORDS.keys() == set(second_opinions.METHODS)


def test_an_upload_is_shown_as_it_will_be_read_before_it_is_used(page, console, tmp_path):
    rows = ["id,user,when,body,note", "1,ana,2024-03-04,hello there,a note", "2,,2024-03-04,b,c"]
    (file := tmp_path / "posts.csv").write_text("\n".join(rows))
    page.goto("/watchlist/add")
    form = page.locator("#history")
    form.locator("[name=history]").set_input_files(file)
    expect(form.locator(".preview")).to_contain_text("text from body")
    expect(form.locator(".preview")).to_contain_text("Skipped 1")
    expect(form.locator(".preview li")).to_contain_text("hello there")
    expect(form.locator(".preview")).not_to_contain_text("--field")
    form.get_by_text("How to read the files", exact=True).click()
    form.locator("[name=field]").fill("text=note\ntime=when\n")
    form.locator("[name=field]").blur()
    expect(form.locator(".preview li")).to_have_text("ana 2024-03-04 00:00 a note")
    assert not console.audit(action="upload")


def test_on_a_phone_status_fits_and_holds_still_and_habits_stay_by_their_marks(browser, console):
    quotes = tuple(replace(alert().posts[0], id=str(n), account="tern") for n in range(20))
    console.publish(lead := alert("tern", posts=quotes))
    with tab(browser, console.url, **PHONE) as page:
        sign_in(page, console)
        page.goto("/status")
        assert fits_the_width(page)
        expect(page.locator("[data-label=Lag]")).to_be_visible()
        page.locator(".tiles").evaluate("tiles => { tiles.dataset.stale = ''; scrollTo(0, 300); }")
        console.service.submit(Writer(4).posts("tern", 1))
        expect(page.locator("[data-stale]")).to_have_count(0)
        assert page.evaluate("scrollY") == 300

        page.goto(f"/alerts/{lead.id}")
        page.locator("mark").nth(15).tap()
        expect(page.locator("[data-habit].lit")).to_be_in_viewport()
        page.goto("/account?name=vole")
        give_reason(page)
        expect(page.locator(".match mark").first).to_be_visible()
        assert fits_the_width(page)


def test_the_report_gives_the_reason_for_watching_and_links_to_no_console_page(console):
    console.watch("loner-9", reason="banned for <spam>")
    console.publish(lead := alert("gull", "loner-9", flattened="case"))
    report = console.request("GET", f"/api/alerts/{lead.id}/report").text
    assert "Compared without case" in report
    assert ("banned for &lt;spam&gt;" in report, 'href="/' in report) == (True, False)
