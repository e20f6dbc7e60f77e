"""What each account has alerted for, so that a pair alerts again only on much more evidence."""

from samehand.models.schema.alerts import Alert
from samehand.models.schema.scores import PostScore
from samehand.streams.state.account import Account
from samehand.streams.state.accounts import Accounts
from samehand.streams.state.details import LastAlert


class AlertState:
    """Reads and writes the alert state of one partition's accounts."""

    def __init__(self, store: Accounts) -> None:
        self._store = store

    def first_seen(self, name: str) -> float:
        """Returns the earliest time on an account's posts, or 0."""
        return self._account(name).first_seen

    def last(self, name: str, alert_id: str) -> LastAlert | None:
        """Returns the last revision of an alert."""
        return self._account(name).peek_details().raised.get(alert_id)

    def has_copied(self, name: str, watched: str) -> bool:
        """Says whether any copy of this author's text has been counted."""
        return watched in self._account(name).peek_details().copies

    def count_copy(self, name: str, watched: str) -> int:
        """Counts one more copied post, and returns the total."""
        self._store.touch(account := self._account(name))
        account.details.copies[watched] = account.details.copies.get(watched, 0) + 1
        return account.details.copies[watched]

    def revise(self, name: str, alert_id: str, measure: float) -> int:
        """Records a new revision of an alert, and returns its number."""
        self._store.touch(account := self._account(name))
        revision = last.revision + 1 if (last := account.details.raised.get(alert_id)) else 1
        account.details.raised[alert_id] = LastAlert(revision, measure)
        account.quotable = True
        return revision

    def note_published(self, notice: Alert | PostScore, now: int) -> None:
        """Makes deletes reach what went out, though a crash may have undone its record."""
        account = self._store.open(notice.account, now)
        if isinstance(notice, Alert):
            account.quotable, ids = True, [post.id for post in notice.posts]
        else:
            account.scored, ids = True, [notice.id]
        not_kept = {id_ for id_ in ids if account.position_of(id_) is None}
        account.note_quotable(sorted(not_kept.difference(account.peek_details().quotable_ids)))
        self._store.touch(account)

    def _account(self, name: str) -> Account:
        if account := self._store.get(name):
            return account
        raise KeyError(name)
