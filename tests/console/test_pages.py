import re

import pytest
from playwright.sync_api import expect

from samehand.models.schema.alerts import Habit, Quote, RunnerUp, Span
from tests import invented
from tests.console.browser import sign_in, tab
from tests.console.running import NOW, alert

expect.set_options(timeout=120_000)
MARKUP = '<img src=x onerror="document.title=1"></script>{{7*7}}'


@pytest.fixture
def page(browser, console):
    with tab(browser, console.url) as opened:
        yield opened


def test_from_signing_in_to_a_verdict(page, console, tmp_path):
    sign_in(page, console)
    page.get_by_role("link", name="Watch an author").click()
    form = page.locator("#one")
    form.locator("[name=accounts]").fill("watched-0\n")
    form.locator("[name=reason]").fill("banned for spam")
    history = invented.write_posts(tmp_path / "history.jsonl", invented.history(authors=1))
    form.locator("[name=history]").set_input_files(history)
    form.get_by_role("button", name="Watch this author").click()
    expect(page.locator("#toast")).to_contain_text("Took in 1,260 posts")
    expect(page.get_by_role("row", name="watched-0")).to_contain_text("Ready")

    page.get_by_role("link", name="Alerts").click()
    expect(page.get_by_text("No open alerts")).to_be_visible()
    console.service.submit(invented.feed(aliases=1, strangers=0))
    expect(page.get_by_role("link", name="alias-0")).to_be_visible()

    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("alias-0 writes like watched-0")
    page.wait_for_load_state()
    expect(page.locator(".lede")).to_contain_text("unrelated accounts would ever match")
    expect(page.locator(".chart")).to_have_count(2)
    page.locator("[data-habit]").first.hover()
    for side in page.locator(".sides > section").all():
        expect(side.locator("mark.lit").first).to_be_visible()
    for key in ("s", "Escape", "s"):
        page.keyboard.press(key)
    page.keyboard.type("same odd endings")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("Verdict recorded")
    ledger = console.service.ledger
    assert ledger.author_of["alias-0"] == "watched-0"
    assert [verdict.note for verdict in ledger.verdicts.values()] == ["same odd endings"]

    page.keyboard.press("z")
    expect(page.locator("#toast")).to_contain_text("Verdict undone")
    assert "alias-0" not in ledger.author_of


def test_triage_by_keys_keeps_its_place_as_alerts_arrive(page, console):
    console.publish(alert("first", score=6.0), alert("second", score=5.0))
    sign_in(page, console)
    for key in "jja":
        page.keyboard.press(key)
    expect(page.get_by_role("row", name="second")).to_contain_text("admin")
    console.publish(alert("newcomer", score=7.0))
    expect(page.get_by_role("link", name="newcomer")).to_be_visible()
    expect(page.get_by_role("link", name="second")).to_be_focused()
    page.get_by_label("Assignee").select_option("Mine")
    expect(page.locator("[data-alert]")).to_have_count(1)
    page.locator("[data-alert] td.number").click()
    page.wait_for_url(f"**/{alert('second').id}")
    expect(page.locator(".context a")).to_have_text(["newcomer", "first"])
    for key in ("d", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url(re.compile(r"/alerts\?assignee=admin"))
    assert [one["account"] for one in console.alerts(state="different")] == ["second"]
    page.goto(f"/alerts/{alert('first').id}")
    page.keyboard.press("q")
    page.wait_for_url(re.compile(r"/alerts\?assignee=admin"))

    page.goto("/alerts?state=different")
    page.get_by_role("button", name="Export CSV").click()
    page.get_by_label("Reason").fill("monthly review")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    (row,) = download.value.path().read_text().splitlines()[1:]
    assert ",second," in row


def test_text_stays_text_on_every_page_and_in_the_report(page, console, tmp_path):
    account, watched = f"a{MARKUP}", f"w/../?#{MARKUP}"
    posts = (
        Quote(
            "1",
            account,
            NOW,
            f"😂😂 遅れた〜 {MARKUP}",
            "javascript:alert(1)",
            spans=(Span(6, 7, 0),),
        ),
        Quote("2", account, None, "الجسر الجديد،، لا", "https://posts.example/2"),
    )
    one = alert(
        account,
        watched,
        posts=posts,
        habits=(Habit(MARKUP, 1.0, 0.5, 0.5, 0.0),),
        runners_up=(RunnerUp(MARKUP, 1.0),),
        shared_threads=(MARKUP,),
        first_seen=None,
        time=None,
    )
    console.watch(watched, reason=MARKUP, owner=MARKUP, days=1)
    console.publish(one)
    console.run("alerts", "verdict", one.id, "unsure", "--note", MARKUP)
    console.run("watch", "exempt", MARKUP, "--reason", MARKUP)
    sign_in(page, console)
    page.goto(f"/alerts/{one.id}")
    page.keyboard.press("e")
    page.keyboard.type("for the appeal")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    expect(page.locator("#export")).to_be_hidden()
    assert console.audit(action="export")[0]["reason"] == "for the appeal"
    download.value.save_as(tmp_path / "report.html")
    author = page.locator("h1 a").last.get_attribute("href")
    evidence = [f"/alerts/{one.id}", (tmp_path / "report.html").as_uri()]
    for address in ("/alerts?state=any", "/watchlist", author, "/status", "/audit", *evidence):
        assert page.goto(address).ok
        assert MARKUP in page.locator("main").inner_text()
        assert page.locator("main img").count() == 0
        if address in evidence:
            first, second = page.locator(".post p").all()[:2]
            assert first.text_content() == posts[0].text
            assert first.locator("mark").all_text_contents() == ["〜"]
            assert first.get_attribute("lang") == "ja"
            expect(second).to_have_css("direction", "rtl")
            expect(second).to_have_css("white-space", "pre-wrap")  # so the style was let through
            expect(page.get_by_role("link", name="Original")).to_have_count(1)


def test_no_page_is_wider_than_a_phone(browser, console):
    one = alert("a" * 200, "w" * 200, text="x" * 500)
    console.watch(one.watched, reason="r" * 300, days=1)
    console.publish(one, alert("b" * 200, one.watched))
    author = f"watchlist/author?name={one.watched}"
    with tab(browser, console.url, viewport={"width": 380, "height": 700}) as page:
        sign_in(page, console)
        for path in ("alerts", f"alerts/{one.id}", "watchlist", author, "status", "audit", "admin"):
            assert page.goto(f"/{path}").ok
            assert page.evaluate("document.documentElement.scrollWidth") == 380, path


def test_a_viewer_signs_in_with_a_token_and_can_only_read(page, console):
    console.publish(alert())
    page.goto(f"/alerts/{alert().id}")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong, used up or revoked")
    page.get_by_label("Token").fill(console.token("reader", "viewer"))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("heron-2")
    expect(page.locator("main form")).to_have_count(0)
    page.wait_for_load_state()
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_role("button", name="Theme").click()
    assert page.goto("/audit").status == 403
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.goto("/status")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert "/sign-in" in page.goto("/alerts").url


def test_signing_in_leads_only_to_the_consoles_own_pages(page, console):
    code = console.run("token", "link").stdout.strip().partition("#")[2]
    page.goto(f"/sign-in?next=javascript:document.title=1#{code}")
    page.wait_for_url(f"{console.url}/alerts")


def test_an_operator_needs_no_terminal(page, console, tmp_path):
    page.on("dialog", lambda dialog: dialog.accept())
    sign_in(page, console)
    page.goto("/watchlist/add")
    (tmp_path / "list.txt").write_text("heron\nstoat\n")
    page.locator("[name=watchlist]").set_input_files(tmp_path / "list.txt")
    page.locator("#many [name=reason]").fill("one crew")
    page.locator("#many [name=days]").fill("2")
    page.get_by_role("button", name="Preview and watch").click()
    page.get_by_role("button", name="Watch them").click()
    page.locator(".note.warn").get_by_role("link", name="heron").click()
    page.wait_for_url("**/author?name=heron")

    (tmp_path / "posts.csv").write_text("author,date,text\nheron,03/04/2024,hello there\n")
    page.locator("[name=history]").set_input_files(tmp_path / "posts.csv")
    page.get_by_role("button", name="Upload", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("to day first or month first")
    page.get_by_text("How to read the files", exact=True).click()
    page.get_by_label("Date order").select_option("Day first")
    page.get_by_role("button", name="Upload", exact=True).click()
    expect(page.locator("#toast")).to_contain_text("Took in 1 post ")
    page.get_by_label("Why it is still needed").fill("still at it")
    page.get_by_role("button", name="Renew").click()
    expect(page.locator("#toast")).to_contain_text("Renewed")
    expect(page.locator(".facts").first).to_contain_text("in 90 d")
    page.get_by_label("Reason for the change").fill("handed over")
    page.get_by_label("Owner").fill("safety")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".facts").first).to_contain_text("safety")
    assert console.authors()["heron"]["reason"] == "one crew"
    page.get_by_label("Reason for stopping").fill("appeal upheld")
    page.get_by_role("button", name="Remove from the watchlist").click()

    page.wait_for_url("**/watchlist")
    assert list(console.authors()) == ["stoat"]
    page.goto("/admin")
    page.get_by_label("Token's name").fill("ana")
    page.get_by_role("button", name="Create token").click()
    secret = page.locator("output span").nth(1).inner_text()
    assert console.request("GET", "/api/session", secret).json()["name"] == "ana"
    page.get_by_label("Account").fill("stoat")
    page.get_by_label("Reason").fill("asked")
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_text("Erased stoat on")).to_be_visible()
    assert console.authors() == {}
