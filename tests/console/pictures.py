"""Pictures of the console in Chromium, with the real service scoring invented posts.

python -m tests.console.pictures            makes docs/console.png and docs/crew.png
python -m tests.console.pictures FOLDER     makes one of every page: empty and full, light, dark
                                            and narrow
"""

import io
import tempfile
from pathlib import Path

import click
from msgspec.structs import replace
from PIL import Image

from samehand.models.schema.alerts import Habit, Quote, Span
from tests.console.browser import chromium, sign_in, tab
from tests.console.running import NOW, alert, running
from tests.console.townsfolk import Neighbour, rants, town
from tests.invented import DAY, in_time_order
from tests.servers.service import until

DOCS = Path(__file__).parents[2] / "docs"
LABEL = "Invented accounts and posts"
LOOKS = {
    "light": {"viewport": {"width": 1440, "height": 900}},
    "dark": {"viewport": {"width": 1440, "height": 900}, "color_scheme": "dark"},
    "narrow": {"viewport": {"width": 400, "height": 800}},
}
PAGES = ("alerts", "watchlist", "watchlist/add", "status", "audit", "admin", "nowhere")
LOOKUPS = ("accounts", "similar", "crews")
RING = ("ferry_fan_88", "old_harbour", "ratepayer_jo", "true_local")
SCRIPTS = {
    ("نورس_الميناء", "صقر ٢٠"): (
        "،،",
        "الجسر الجديد لن يفتح في موعده،، قلت ذلك من قبل",
        "خط bus 12 تأخر مرة أخرى،، ولا أحد يسأل (كالعادة)!",
        "הגשר החדש שוב סגור،، אמרתי לכם",
    ),
    ("港のかもめ", "夜行バス"): (
        "〜〜",
        "新しい橋、また延期だって〜〜😂 前にも言ったけど、誰も議事録を読んでいないよね〜〜",
        "新桥又延期了〜〜我早就说过",
        "새 다리는 또 연기됐대요〜〜",
    ),
}


def populate(console):
    """Returns the strongest alert."""
    watched, history, feed = town(NOW.timestamp())
    console.service.submit(history)
    for number, name in enumerate(watched):
        console.watch(name, reason=f"Banned for harassment; case {4100 + number}", owner="safety")
    until(lambda: console.service.is_scoring(*watched), "the authors")
    console.service.submit(feed)
    console.service.settle(len(history) + len(feed))
    return until(console.alerts, "an alert")[0]


def find_ring(console):
    """Four accounts write alike, and two more repeat some of their posts. Returns their crew."""
    then = NOW.timestamp() - 9 * DAY
    posts = [rants(name, 24, then + n * DAY) for n, name in enumerate(RING)]
    for n, name in ((0, "town_echo"), (3, "daily_digest")):
        copies = [replace(p, id=f"{name}/{p.id}", account=name, time=p.time + 40) for p in posts[n]]
        posts += [copies[:4], Neighbour(70 + n).posts(name, 30, then)]
    console.service.submit(in_time_order(posts))
    console.request("POST", "/parts/crews", data={"reason": "Case 4100"}).raise_for_status()
    return next(crew for crew in console.api("GET", "/crews") if RING[0] in crew["accounts"])


def visit(page, address):
    """Returns once the page's parts have loaded."""
    page.evaluate("sessionStorage.setItem('reason of admin', 'Case 4100')")
    page.goto(f"/{address}")
    page.locator(".part[aria-busy]").first.wait_for(state="detached")


def in_other_scripts():
    for (account, watched), (habit, *texts) in SCRIPTS.items():
        spans = [(Span(at := text.index(habit), at + len(habit), 0),) for text in texts]
        sides = [
            tuple(Quote(t, who, NOW, t, spans=s) for t, s in zip(texts, spans, strict=True))
            for who in (account, watched)
        ]
        habits = (Habit(f"writes “{habit}”", 0.8, 1.0, 0.9, 0.01),)
        yield alert(account, watched, habits=habits, posts=sides[0], watched_posts=sides[1])


def pictures_for_readme(browser, console):
    pictures = {"console": (f"alerts/{populate(console)['id']}", 1440, 1090)}
    crew = find_ring(console)
    by_style = [link["kind"] for link in crew["links"]].index("style")
    pictures["crew"] = f"crews/{crew['id']}?link={by_style}", 1280, 980
    for name, (address, width, height) in pictures.items():
        with tab(browser, console.url, viewport={"width": width, "height": height}) as page:
            sign_in(page, console)
            visit(page, address)
            page.locator(".bar .me").evaluate(
                "(me, textContent) => me.before(Object.assign(document.createElement('span'),"
                " {className: 'tag warn', textContent}))",
                LABEL,
            )
            picture = Image.open(io.BytesIO(page.screenshot()))
            picture.convert("RGB").quantize().save(DOCS / f"{name}.png")


def picture_pages(browser, console, folder, addresses):
    for look, options in LOOKS.items():
        with tab(browser, console.url, **options) as page:
            sign_in(page, console)
            for name, address in addresses.items():
                visit(page, address)
                page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)


def picture_dialogs(browser, console, folder, address):
    with tab(browser, console.url, **LOOKS["light"]) as page:
        sign_in(page, console)
        page.goto(f"/{address}")
        for name, key in {"keys": "?", "export": "e"}.items():
            page.keyboard.press("Escape")
            page.keyboard.press(key)
            page.screenshot(path=folder / f"{name}.png")
        page.keyboard.type("an appeal")
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        download.value.save_as(folder / "report.html")
        for key in ("Escape", "s", "Enter"):
            page.keyboard.press(key)
        page.get_by_text("Verdict recorded").wait_for()
        page.screenshot(path=folder / "judged.png")
        page.goto((folder / "report.html").absolute().as_uri())
        page.screenshot(path=folder / "report.png", full_page=True)


def picture_everything(browser, console, folder):
    pages = {page.replace("/", "-"): page for page in (*PAGES, *LOOKUPS)}
    empty = {f"empty-{name}": pages[name] for name in ("alerts", "watchlist", "status", "crews")}
    picture_pages(browser, console, folder, empty | {"sign-in": "sign-in"})

    strongest = populate(console)
    arabic, japanese = in_other_scripts()
    copy = alert("parrot", strongest["watched"], None, kind="copy")
    console.watch(arabic.watched, reason="حُظر بسبب المضايقة", days=3)
    console.watch(japanese.watched, reason="嫌がらせのため凍結")
    console.publish(arabic, japanese, copy)
    console.run("watch", "exempt", "town_crier_bot", "--reason", "The council's own bot")
    console.run("alerts", "verdict", japanese.id, "unsure", "--note", "投稿が少なすぎる")
    console.run("alerts", "assign", strongest["id"], "admin")
    console.run("forget", "someone_who_asked")
    pages |= {
        "alert": f"alerts/{strongest['id']}",
        "alert-arabic": f"alerts/{arabic.id}",
        "alert-japanese": f"alerts/{japanese.id}",
        "alert-copy": f"alerts/{copy.id}",
        "author": f"watchlist/author?name={strongest['watched']}",
        "author-change": f"watchlist/add?name={strongest['watched']}",
        "account": f"account?name={strongest['account']}",
        "account-watched": f"account?name={strongest['watched']}",
        "accounts-found": "accounts?q=old_harbor",
        "crew": f"crews/{find_ring(console)['id']}",
        "comparison-copy": f"alerts/{copy.id}/comparison",
        "comparison": f"alerts/{strongest['id']}/comparison",
    }
    picture_pages(browser, console, folder, pages)
    picture_dialogs(browser, console, folder, pages["alert"])


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), required=False)
def main(folder):
    with tempfile.TemporaryDirectory() as state, chromium() as browser:
        sinks = [{"type": "file", "path": f"{state}/alerts.jsonl"}]
        with running(Path(state), sinks=sinks) as console:
            if folder:
                picture_everything(browser, console, folder)
            else:
                pictures_for_readme(browser, console)


if __name__ == "__main__":
    main()
