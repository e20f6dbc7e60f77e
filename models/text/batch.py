"""Chooses the posts that show style: each writer's own words, said once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from samehand.models.compiled import Flags, Indices
from samehand.models.records import Post
from samehand.models.text import language
from samehand.models.text.boilerplate import without_boilerplate
from samehand.models.text.copies import Originals, Shingles
from samehand.models.text.normalising import Texts, prepare

_REPOSTED, _LEAST_REPOSTS = 0.1, 3  # a share of a writer's posts, and a count


@dataclass(frozen=True)
class TextBatch:
    """The normalised posts of `writers` writers, one writer after another."""

    posts: Sequence[Post]
    texts: Texts
    owners: Indices
    writers: int

    @staticmethod
    def of(groups: Sequence[Sequence[Post]]) -> "TextBatch":
        """Normalises each writer's group of posts."""
        posts = [post for group in groups for post in group]
        owners = np.arange(len(groups)).repeat([len(group) for group in groups])
        return TextBatch(posts, prepare([post.text for post in posts]), owners, len(groups))

    @cached_property
    def bounds(self) -> Indices:
        """Where each writer's posts begin, and then where the last one's end."""
        return self.owners.searchsorted(np.arange(self.writers + 1))

    @cached_property
    def shingles(self) -> Shingles:
        """The hashes by which copies are found."""
        return Shingles.of(self.texts)

    @cached_property
    def scripts(self) -> Indices:
        """Each writer's main script."""
        return language.main_scripts(language.scripts_of(self.texts), self.owners, self.writers)

    def texts_of(self, writer: int) -> Texts:
        """Returns one writer's normalised posts."""
        return self.texts.take(np.arange(self.bounds[writer], self.bounds[writer + 1]))

    def original(self, originals: Originals | None = None) -> "TextBatch":
        """Drops repeats, templates and boilerplate, and any text that is among `originals`."""
        prints = self.texts.fingerprints
        keep = np.zeros(len(prints), np.bool_)
        keep[np.unique(prints + self.owners.astype(np.uint64), return_index=True)[1]] = True
        once = self.only(keep & (prints != 0))
        cut = without_boilerplate(once.texts, once.bounds)
        keep = (cut.fingerprints != 0) & ~once.shingles.repeated(once.owners)
        if originals is not None:
            keep &= ~once._borrowed(originals)
        return replace(once, texts=cut).only(keep)

    def reposters(self, originals: Originals) -> Flags:
        """Returns which writers often copy `originals`."""
        copies = self.owners[[copy.index for copy in originals.copies(self.shingles)]]
        counts = np.bincount(copies, minlength=self.writers)
        return np.asarray(counts >= np.maximum(_REPOSTED * np.diff(self.bounds), _LEAST_REPOSTS))

    def in_one_script(self) -> "TextBatch":
        """Drops the posts that are in another script than most of their writer's."""
        scripts = language.scripts_of(self.texts)
        main = language.main_scripts(scripts, self.owners, self.writers)
        return self.only(language.agrees(scripts, main[self.owners]))

    def _borrowed(self, originals: Originals) -> Flags:
        """A post too short to trace is taken for a copy if a quarter of its writer's others are."""
        borrowed, short = originals.borrowed(self.shingles), self.shingles.counts == 0
        copied, traced = (np.bincount(self.owners, one, self.writers) for one in (borrowed, ~short))
        return np.asarray(borrowed | short & (4 * copied >= np.maximum(traced, 1))[self.owners])

    def only(self, keep: Flags) -> "TextBatch":
        """Returns the batch of the chosen posts."""
        at = np.flatnonzero(keep)
        posts = [self.posts[index] for index in at.tolist()]
        return TextBatch(posts, self.texts.take(at), self.owners[at], self.writers)
