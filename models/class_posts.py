"""A corpus with a digest of each writer's posts, which shows what has changed since an update."""

from collections.abc import Sequence
from typing import NamedTuple

import mmh3
import msgspec

from samehand.models.corpus import Corpus
from samehand.models.detection.held_out import writer_id
from samehand.models.records import Post
from samehand.models.schema.ledger import Role
from samehand.models.text import language
from samehand.models.text.normalising import prepare

_SCRIPT_POSTS = 8  # spread over an author's posts


def digest(*parts: object) -> int:
    """Returns a 64-bit hash of plain values, the same in every process."""
    return mmh3.hash64(msgspec.msgpack.encode(parts))[0]


class ClassPosts(NamedTuple):
    """One watched author's or other account's posts."""

    name: str
    role: Role
    posts: Sequence[Post]
    digest: int
    script: int = language.NO_SCRIPT  # of a watched author

    @staticmethod
    def of(name: str, role: Role, posts: Sequence[Post]) -> "ClassPosts":
        """Digests the posts. One kind of stranger can become another without being relearned."""
        found = ClassPosts(name, role, tuple(posts), digest(name, role == "watched", posts))
        if role != "watched":
            return found
        some = [post.text for post in posts[:: len(posts) // _SCRIPT_POSTS + 1]]
        scripts = language.scripts_of(prepare(some, origins=False))
        return found._replace(script=language.main_scripts(scripts, scripts * 0, 1).item())

    @property
    def writer(self) -> int:
        """The id of the account that is never scored against this class.

        An author's name may be only a label, and an account that takes it must still match.
        """
        is_label = self.role == "watched" and all(post.account != self.name for post in self.posts)
        return writer_id(f"\0{self.name}" if is_label else self.name)


class Snapshot(NamedTuple):
    """Everyone in a corpus, in an order that depends on nothing else."""

    authors: Sequence[ClassPosts] = ()
    strangers: Sequence[ClassPosts] = ()  # those with most posts first
    cohort: Sequence[ClassPosts] = ()  # without the strangers

    def updated(self, corpus: Corpus) -> "Snapshot":
        """Returns the snapshot of `corpus`, hashing only the posts that differ from these."""
        known = {(one.name, one.role): one for part in self for one in part}

        def of(name: str, role: Role, posts: Sequence[Post]) -> ClassPosts:
            old = known.get((name, role))
            same = old and (old.posts is posts or old.posts == tuple(posts))
            return old if old and same else ClassPosts.of(name, role, posts)

        strangers = corpus.strangers
        longest_first = sorted(strangers, key=lambda name: (-len(strangers[name]), name))
        return Snapshot(
            [of(name, "watched", posts) for name, posts in sorted(corpus.ready_authors.items())],
            [of(name, corpus.role_of(name), strangers[name]) for name in longest_first],
            [
                of(name, "cohort", own)
                for name, own in corpus.cohort.items()
                if name not in strangers
            ],
        )
