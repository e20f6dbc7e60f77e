"""Two analysts and an operator, in Chromium and on terminals. The tests share one service."""

import csv
import gzip
import io
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests import invented
from tests.console.browser import tab
from tests.console.running import alert, running

expect.set_options(timeout=120_000)
WHY = ("--reason", "a test")


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with running(tmp_path_factory.mktemp("team")) as console:
        console.secrets = {name: console.token(name, "analyst") for name in ("ana", "bo")}
        console.secrets["admin"] = console.secret
        yield console


def signed_in(name):
    @pytest.fixture(scope="module", name=name)
    def fixture(browser, team):
        with tab(browser, team.url) as page:
            page.clock.install()
            page.request.post("/api/session", data={"secret": team.secrets[name]})
            yield page

    return fixture


_ana, _admin = signed_in("ana"), signed_in("admin")


def by(team, name, *arguments, **options):
    return team.run(*arguments, env={"SAMEHAND_TOKEN": team.secrets[name]}, **options).stderr


def refresh(page):
    page.clock.fast_forward(2000)


def judge(page, key, note=""):
    page.keyboard.press(key)
    page.keyboard.type(note)
    page.keyboard.press("Enter")


def answer(page, saying, button):
    expect(page.get_by_role("dialog")).to_contain_text(saying)
    page.get_by_role("dialog").get_by_role("button", name=button).click()


def opened(page, one):
    page.wait_for_url(re.compile(f"/alerts/{one.id}($|\\?)"))


def test_a_second_verdict_is_questioned_and_so_is_undoing_it(team, ana):
    team.watch("wren")
    team.publish(one := alert("wren-2", "wren"))
    ana.goto("/alerts?watched=wren")
    ana.goto(f"/alerts/{one.id}")
    by(team, "bo", "alerts", "verdict", one.id, "same", "--note", "the commas")
    judge(ana, "d", "other hours")
    answer(ana, re.compile("bo judged this alert “same author”.*the commas"), "Cancel")
    assert team.app.ledger.verdicts[one.id].by == "bo"
    refresh(ana)
    expect(ana.locator("#review")).to_contain_text("by bo")
    ana.get_by_role("button", name="Record verdict").click()
    answer(ana, "would replace", "Go ahead")
    expect(ana.locator("#toast")).to_contain_text("Verdict recorded on wren-2")
    ana.wait_for_load_state()

    assert "add --force" in by(team, "bo", "alerts", "verdict", one.id, "unsure", code=1)
    assert "ana judged" in by(team, "bo", "alerts", "undo", one.id, code=1)
    by(team, "bo", "alerts", "verdict", one.id, "unsure", "--force")
    ana.keyboard.press("z")
    answer(ana, "bo judged this alert “unsure”", "Cancel")
    ana.goto("/alerts?watched=wren&state=any")
    expect(ana.locator("[data-alert]")).to_contain_text("Unsure by bo")


def test_a_verdict_from_a_shared_token_is_questioned_by_a_page_that_has_not_seen_it(team, ana):
    team.publish(one := alert("twin-2", "twin"))
    ana.goto(f"/alerts/{one.id}")
    by(team, "ana", "alerts", "verdict", one.id, "unsure")
    by(team, "ana", "alerts", "verdict", one.id, "different")
    judge(ana, "s")
    answer(ana, "ana judged this alert “different”", "Cancel")


def test_a_confirmation_shows_a_name_with_braces_as_it_is(team, ana):
    team.publish(one := alert("{note}", "braces"))
    ana.goto(f"/alerts/{one.id}")
    judge(ana, "u", "not a name")
    expect(ana.locator("#toast")).to_contain_text("Verdict recorded on {note}.")


def test_taking_a_colleagues_alert_is_questioned_and_the_note_is_kept(team, ana):
    team.publish(one := alert("rook-2", "rook"))
    ana.goto(f"/alerts/{one.id}")
    ana.keyboard.press("u")
    ana.keyboard.type("half a thought")
    by(team, "bo", "alerts", "assign", one.id, "bo")
    assert "bo holds" in by(team, "ana", "alerts", "assign", one.id, code=1)
    refresh(ana)
    expect(ana.get_by_label("Assignee")).to_have_value("bo")
    ana.get_by_role("button", name="Take").click()
    answer(ana, "bo holds this alert", "Go ahead")
    expect(ana.get_by_label("Assignee")).to_have_value("ana")

    ana.get_by_label("Assignee").press("ArrowDown")
    expect(ana.get_by_label("Assignee")).to_be_focused()
    assert team.alerts(watched="rook")[0]["assignee"] == "ana"
    ana.get_by_role("button", name="Assign", exact=True).click()
    expect(ana.get_by_role("button", name="Take")).to_be_visible()
    assert team.alerts(watched="rook")[0]["assignee"] == "bo"
    ana.goto("/status")
    ana.goto(f"/alerts/{one.id}")
    expect(ana.get_by_label("Note")).to_have_value("half a thought")
    expect(ana.get_by_role("radio", name="Unsure")).to_be_checked()


def test_next_follows_the_filtered_queue_past_colleagues_alerts(team, ana):
    scores = {"a": (9, 8.5, 3), "b": (8, 7), "c": (6,)}
    queue = [alert(f"turn-{by}{s}", f"turn-{by}", s) for by in scores for s in scores[by]]
    team.publish(*queue)
    by(team, "bo", "alerts", "assign", queue[1].id, "bo")
    ana.goto("/alerts?q=turn-")
    ana.goto(f"/alerts/{queue[0].id}")
    judge(ana, "u")  # which sends its author to the foot of the queue
    for at in (2, 3, 4, 5, 2):
        opened(ana, queue[at])
        ana.keyboard.press("n")
    opened(ana, queue[3])

    for at in (3, 5):
        by(team, "ana", "alerts", "assign", queue[at].id, "ana")
    ana.goto("/alerts?q=turn-&assignee=ana")
    ana.goto(f"/alerts/{queue[3].id}")
    judge(ana, "u")
    opened(ana, queue[5])
    judge(ana, "u")
    expect(ana.get_by_text("No alerts match")).to_be_visible()


def test_verdicts_on_a_pairs_two_alerts_are_weighed_together(team, ana):
    team.watch("pike")
    style, copy = alert("pike-2", "pike"), alert("pike-2", "pike", None, kind="copy")
    team.publish(style, copy)
    by(team, "ana", "alerts", "verdict", copy.id, "same")
    assert "copy alert" in by(team, "ana", "alerts", "verdict", style.id, "different", code=1)
    by(team, "ana", "alerts", "verdict", style.id, "same")
    ana.goto(f"/alerts/{style.id}")
    ana.keyboard.press("z")
    why = "pike-2 stays one of the accounts of pike. ana judged the pair's copy alert"
    expect(ana.locator("#toast")).to_contain_text(why)
    assert "stays" not in by(team, "ana", "alerts", "undo", copy.id)


def test_an_accounts_posts_are_current_and_its_exemption_closes_the_alert(team, admin):
    team.publish(one := alert("busy", "lark"))
    admin.goto(f"/alerts/{one.id}")
    posts = invented.Writer(3).posts("busy", 400)
    team.service.submit(posts)
    (listed,) = team.alerts(watched="lark")
    assert listed["account_posts"] == 400
    assert datetime.fromisoformat(listed["last_post"]).timestamp() == pytest.approx(posts[-1].time)
    team.run("watch", "exempt", "busy", "--reason", "a news bot")
    refresh(admin)
    expect(admin.locator("#context")).to_contain_text(
        re.compile("a news bot.*400 posts", re.DOTALL)
    )
    assert team.alerts(watched="lark") == []
    admin.goto("/alerts?state=exempt")
    expect(admin.locator("[data-alert]")).to_contain_text(re.compile("400.*Exempt", re.DOTALL))

    admin.goto("/watchlist")
    admin.get_by_label("Why it ends").fill("it was sold")
    admin.get_by_role("button", name="End").click()
    expect(admin.locator("#toast")).to_contain_text("busy can alert again")
    assert team.audit(action="unexempt")[0]["reason"] == "it was sold"
    assert len(team.alerts(watched="lark")) == 1


def test_an_entry_is_edited_and_the_old_values_are_audited(team, admin):
    terms = {"banned": "2024-03-04", "only_since_ban": True, "false_alert_rate": 1e-5}
    team.watch("otter", "otter-2", reason="banned for spam", **terms)
    team.publish(one := alert("otter-3", "otter"))
    by(team, "ana", "alerts", "verdict", one.id, "same")
    admin.goto("/watchlist/author?name=otter")
    team.run("watch", "edit", "otter", "--owner", "safety", "--add", "otter-4", *WHY)
    expect(admin.get_by_label("Banned on")).to_have_value("2024-03-04")
    for label in ("Banned on", "Own false-alert rate"):
        admin.get_by_label(label).fill("")
    for account in ("otter-2", "otter-3"):
        admin.get_by_role("checkbox", name=account).check()
    admin.get_by_label("Reason for the change").fill("appeal upheld")
    admin.get_by_role("button", name="Save").click()
    answer(admin, "ana judged the alert on otter-3", "Go ahead")
    expect(admin.locator("#toast")).to_contain_text("Updated otter")

    author = team.authors()["otter"]
    assert [one["account"] for one in author["accounts"]] == ["otter", "otter-4"]
    assert (author["owner"], author["reason"]) == ("safety", "banned for spam")
    assert not any(author[term] for term in terms)
    admin.goto("/audit?subject=OTTER&actor=ADMIN")
    admin.get_by_label("Action").select_option("Changed an author")
    expect(admin.get_by_label("Action")).to_be_focused()
    expect(admin.locator("tbody tr")).to_have_count(2)
    for text in ("rate 1e-05 → none", "banned 2024-03-04 → none", "took out otter-2", "upheld"):
        expect(admin.locator("tbody tr").first).to_contain_text(text)
    assert "otter" not in repr(team.service.audit())


def test_the_command_edits_an_entry(team):
    def edit(*options, **expected):
        return team.run("watch", "edit", "Stoat", *WHY, *options, **expected).stderr

    team.watch("stoat", "stoat-2", reason="case 1", false_alert_rate=0.01)
    assert "Nearest: stoat-2" in edit("--remove", "stoat-3", code=1)
    assert "no account left" in edit("--remove", "stoat", "--remove", "stoat-2", code=1)
    assert "in the future" in edit("--banned", "2999-01-01", code=1)
    assert "still called stoat" in edit("--remove", "@STOAT", "--clear", "false-alert-rate")
    edit("--watched-for", "case 2")
    entry = team.app.ledger.entries["stoat"]
    assert (entry.accounts, entry.false_alert_rate, entry.reason) == (("stoat-2",), None, "case 2")
    assert "“case 1” → “case 2”" in team.audit(action="changed AN author")[0]["reason"]
    team.run("watch", "renew", "stoat", "--days", 1, *WHY)
    assert team.app.ledger.entries["stoat"].expires > datetime.now(UTC) + timedelta(89)


def test_a_name_in_use_is_questioned_and_a_removed_author_stays_removed(team, admin):
    team.watch("marten", reason="case 1")
    admin.goto("/watchlist/add")
    form = admin.locator("#one")
    for name, text in {"accounts": "weasel", "name": "Marten", "reason": "case 2"}.items():
        form.locator(f"[name={name}]").fill(text)
    form.get_by_role("button", name="Watch this author").click()
    answer(admin, "The name marten is in use", "Cancel")
    team.run("watch", "add", "weasel", "--name", "marten", "--reason", "case 2", "--force")
    entry = team.app.ledger.entries["marten"]
    assert (entry.accounts, entry.reason) == (("marten", "weasel"), "case 1")

    admin.goto("/watchlist/author?name=marten")
    admin.get_by_label("Reason for the change").fill("too late")
    with admin.expect_response("**/api/watchlist") as saved:
        team.run("watch", "remove", "marten")
        admin.get_by_role("button", name="Save").click()
    assert (saved.value.status, "marten" in team.authors()) == (404, False)


def test_an_import_is_previewed_without_its_heading_or_doubtful_lines(team, admin, tmp_path):
    (sheet := tmp_path / "list.csv").write_text("Banned accounts\nmole\nvole shrew\nMoss Pike\n")
    assert team.run("watch", "import", sheet, *WHY, "--preview").stdout == "mole\nMoss Pike\n"
    admin.goto("/watchlist/add")
    form = admin.locator("#many")
    form.locator("[name=watchlist]").set_input_files(sheet)
    form.locator("[name=reason]").fill("one crew")
    form.get_by_text("Ban date and threshold").click()
    form.get_by_label("Banned on").fill("2999-01-01")
    form.get_by_role("button", name="Preview and watch").click()
    answer(admin, "2999-01-01, is in the future", "Cancel")
    form.get_by_label("Banned on").fill("")
    form.get_by_role("button", name="Preview and watch").click()
    expect(admin.get_by_role("dialog")).to_contain_text("“vole shrew” looks like several names")
    assert "mole" not in team.authors()
    answer(admin, "Watch 2 authors?", "Watch them")
    expect(admin.locator("#toast")).to_contain_text("Now watching 2 authors")


def test_admin_takes_a_backup_and_words_its_errors_and_questions(team, admin):
    team.watch("swift")
    admin.goto("/admin")
    with admin.expect_download() as download:
        admin.get_by_role("button", name="Download a backup").click()
    assert gzip.decompress(download.value.path().read_bytes()).startswith(b'{"samehand_backup"')
    admin.get_by_label("Token's name").fill("ana maria")
    admin.get_by_role("button", name="Create token").click()
    expect(admin.get_by_role("alert")).to_contain_text("“Token's name” should be one word")
    asked = []
    admin.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    admin.get_by_label("Account").fill("crane")
    admin.get_by_label("Reason").fill("asked")
    admin.get_by_role("button", name="Erase for good").click()
    assert asked == ["Erase crane for good? This cannot be undone."]
    assert admin.goto("/alerts?q=%20%20").ok
    admin.goto("/alerts?state=any")
    expect(admin.locator(".note.bad")).to_contain_text("Not detecting: no source is being read;")
    assert admin.goto("/audit?subject=%20").ok


def test_a_phone_shows_the_audit_logs_reasons_and_the_verdict_bar(team, admin):
    team.watch("finch", reason="the reason")
    team.publish(one := alert("finch-2", "finch"))
    size = admin.viewport_size
    admin.set_viewport_size({"width": 380, "height": 760})
    admin.goto("/audit?subject=finch")
    expect(admin.get_by_text("the reason")).to_be_in_viewport(ratio=1)
    admin.goto(f"/alerts/{one.id}")
    box = admin.get_by_label("Note").bounding_box()
    assert admin.evaluate("({x, y}) => document.elementFromPoint(x + 9, y + 9).name", box) == "note"
    admin.set_viewport_size(size)


def test_an_author_who_attracts_strangers_is_pointed_out(team, admin, monkeypatch):
    def status():
        found = real()
        found.authors["magnet"] = replace(found.authors["magnet"], attraction=3.5)
        return found

    team.watch("magnet")
    real = team.app.backend.status
    monkeypatch.setattr(team.app.backend, "status", status)
    assert "match magnet 3.5 times" in team.run("watch", "add", "magnet", *WHY).stderr
    admin.goto("/watchlist")
    admin.get_by_role("row", name="Attracts strangers").get_by_role("link").click()
    expect(admin.get_by_text("3.5 times as often")).to_be_visible()


def test_an_analyst_gets_only_who_can_be_assigned(team):
    team.token("reader", "viewer")
    listed = team.request("GET", "/api/tokens", team.secrets["ana"]).json()
    assert [one["name"] for one in listed] == ["admin", "ana", "bo"]
    assert "20" not in json.dumps(listed)


def test_the_csv_follows_the_search_box_and_keeps_ordinary_notes(team, ana):
    notes = {
        "same tics; -- and hours\n- one (of two)\n@bo agrees; +1": None,
        "x;=1+1\n-SUM(A1);@cmd|'/c calc'!A0": "x;'=1+1\n'-SUM(A1);'@cmd|'/c calc'!A0",
    }
    alerts = [alert(f"sheet-{n}", "tern", 9 - n) for n in range(2)]
    team.publish(*alerts, alert("elsewhere", "tern"))
    for one, note in zip(alerts, notes, strict=True):
        team.run("alerts", "verdict", one.id, "unsure", "--note", note)
    ana.goto("/alerts?state=any")
    ana.get_by_label("Search", exact=True).fill("sheet-")
    ana.get_by_role("button", name="Export CSV").click()
    ana.get_by_label("Reason").fill("review")
    with ana.expect_download() as download:
        ana.get_by_role("button", name="Download").click()
    rows = csv.DictReader(io.StringIO(download.value.path().read_bytes().decode("utf-8-sig")))
    assert [row["note"] for row in rows] == [quoted or note for note, quoted in notes.items()]


def test_a_sign_in_that_has_ended_leads_to_signing_in(team, ana):
    team.publish(one := alert("late-2", "late"))
    ana.goto(f"/alerts/{one.id}")
    ana.clock.pause_at(datetime.now(UTC) + timedelta(hours=1))
    cookies = ana.context.cookies()
    ana.context.clear_cookies()
    judge(ana, "u")
    expect(ana.get_by_role("alert").get_by_role("link", name="Sign in")).to_be_visible()
    ana.get_by_role("button", name="Export").click()
    ana.get_by_label("Reason").fill("appeal")
    ana.get_by_role("button", name="Download").click()
    ana.wait_for_url(f"**/sign-in?next=%2Falerts%2F{one.id}")
    ana.context.add_cookies(cookies)
    ana.clock.resume()
