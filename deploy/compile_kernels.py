"""Fills Numba's cache by doing, on invented posts, all that a worker does."""

from msgspec.structs import replace

from samehand.models.detection.drift import drifted_at
from samehand.models.evaluation.trial import by_account
from samehand.models.likeness.crews import find_crews
from samehand.models.likeness.similar import find_similar
from samehand.models.schema.alerts import Alert
from samehand.scanning import Scan
from tests import invented


def main() -> None:
    """Runs the service's work on invented posts, so that Numba caches every kernel."""
    history = invented.history()
    watched = invented.watchlist()[0]
    posts = [post for post in history if post.account == watched]
    copied = [replace(post, account="copier") for post in posts]
    history += [  # an author with one subject, which is cut out
        replace(post, text=f"{post.text} lighthouse")
        for post in invented.Writer(77).posts("narrow", 40, invented.START)
    ]
    alerts: list[Alert] = []
    with Scan(alerts.append) as scan:
        scan.teach(history)
        scan.watch([*invented.watchlist(), "narrow"])
        scan.feed(invented.feed() + copied)
        scan.finish()
        if scan.detector is None or {alert.kind for alert in alerts} != {"style", "copy"}:
            raise SystemExit("the kernels raised no alert of some kind, so this build is broken")
        scan.detector.typical_habits(watched, posts)
        drifted_at(scan.detector, watched, posts)
    accounts = by_account(history + invented.feed())
    find_similar(accounts, {watched: posts})
    find_crews(accounts)


if __name__ == "__main__":
    main()
