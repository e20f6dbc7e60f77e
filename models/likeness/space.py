"""The frozen space in which accounts are compared.

An account is one vector of the detector's n-grams. Vectors are whitened against a cohort, so that
what many accounts share counts for little: k(a, b) = a·b − (Xa)ᵀ(XXᵀ + λI)⁻¹(Xb). A pair's score is
its whitened cosine, standardised by how near each of the two comes to the cohort (adaptive S-norm).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nsmallest
from itertools import compress, pairwise

import numpy as np

from samehand.models import params
from samehand.models.class_posts import ClassPosts, digest
from samehand.models.compiled import Floats, Indices
from samehand.models.corpus import Accounts
from samehand.models.detection.held_out import writer_id
from samehand.models.errors import UserError
from samehand.models.features import FeatureSpace, Present
from samehand.models.likeness.chance import Tail
from samehand.models.likeness.events import text_keys
from samehand.models.likeness.thinning import spare_accounts
from samehand.models.records import Post
from samehand.models.scorers.vectors import Vectors, Weights
from samehand.models.text.batch import TextBatch
from samehand.models.text.lexicon import Lexicon
from samehand.models.training.class_samples import ClassSamples
from samehand.models.training.vectorisers import StyleVectoriser

LEAST_POSTS = 5
LEAST_ACCOUNTS = 30
MOST_POSTS = 200  # of an account, the latest

# Chosen on tweets-en, forum-zh and chat-ja (docs/accuracy.md), where values near these do as well.
_COUNT_POWER = 0.6
_COHORT = 512
_PENALTY = 2.0
_SKIPPED = 4  # an account's nearest in the cohort may be its own other accounts
_NEAREST = 6  # one in so many of the cohort sets an account's mean and spread
_PRIOR = 24  # the usual spread is added to each, with the weight of so many of those

_SAMPLE = 1024  # accounts whose pairs show what chance gives
_LEAST_IN_LANGUAGE = 15

Groups = Sequence[Sequence[Post]]


@dataclass(frozen=True)
class Profiles:
    """Accounts as the space sees them, one to a row."""

    vectors: Vectors
    projections: Floats  # on the cohort: their products are what whitening takes away
    norms: Floats  # as `_Whitener.norms` gives them
    texts: list[frozenset[int]]  # the keys of its posts, by which copies are found
    posts: Indices  # how many show its style; none if the cohort lacks its language

    @staticmethod
    def joined(parts: Sequence["Profiles"]) -> "Profiles":
        """Returns the parts' rows, end to end."""
        rows = zip(*((part.projections, part.norms, part.posts) for part in parts), strict=True)
        projections, norms, posts = map(np.concatenate, rows)
        texts = [keys for part in parts for keys in part.texts]
        vectors = Vectors.joined([part.vectors for part in parts])
        return Profiles(vectors, projections, norms, texts, posts)


def standardised(products: Floats, left: Floats, right: Floats) -> Floats:
    """Turns pairs' whitened products into scores, given each side's norms."""
    cosines = products * left[..., 0] * right[..., 0]
    return np.asarray(cosines * (left[..., 1] + right[..., 1]) - left[..., 2] - right[..., 2])


@dataclass(frozen=True)
class _Whitener:
    """The cohort's arithmetic, in terms of products with its vectors."""

    eigenvalues: Floats  # of XXᵀ + λI
    basis: Floats  # its eigenvectors, each over the root of its eigenvalue
    shared_spread: float = 0.0

    @staticmethod
    def fit(gram: Floats) -> "_Whitener":
        values, vectors = np.linalg.eigh(gram.astype(float) + _PENALTY * np.eye(len(gram)))
        plain = _Whitener(values.astype(np.float32), (vectors / np.sqrt(values)).astype(np.float32))
        spreads = 0.5 / plain.norms(gram @ plain.basis)[:, 1]
        return replace(plain, shared_spread=_PRIOR / len(plain.ranks) * float(np.median(spreads)))

    @property
    def ranks(self) -> Indices:
        return np.arange(_SKIPPED, len(self.basis) // _NEAREST + 8)

    def norms(self, projections: Floats) -> Floats:
        """Each account's factor from products to cosines, and its half of the slope and offset."""
        kept = _PENALTY * np.square(self.basis).sum(1)
        # Each cohort account's cosine as if it had been left out of the whitening.
        cosines = (
            projections @ self.basis.T / np.sqrt(np.maximum(kept * (1 - kept) / _PENALTY, 1e-9))
        )
        factors = 1 / whitened_lengths(projections)
        ranked = np.sort(cosines * factors[:, None])[:, ::-1]
        # One that is in the cohort is shrunk by its own row, by just what it scores there above 1.
        gains = np.maximum(ranked[:, 0], 1)
        ranks = (gains > 1)[:, None] + self.ranks
        nearest = np.take_along_axis(ranked, ranks, 1) * gains[:, None]
        slopes = 0.5 / (nearest.std(1) + self.shared_spread + 1e-6)
        return np.stack([factors * gains, slopes, nearest.mean(1) * slopes], 1, dtype=np.float32)


def whitened_lengths(projections: Floats) -> Floats:
    """Returns the lengths of unit vectors once whitened."""
    return np.asarray(np.sqrt(np.maximum(1 - np.square(projections).sum(1), 1e-6)))


@dataclass(frozen=True)
class StyleSpace:
    """A function of its sample's posts alone, so every worker derives the same. It holds no text.

    Profiles and sketches are valid within one `version`.
    """

    version: int
    features: FeatureSpace
    cohort: Weights  # columns by accounts
    whitener: _Whitener
    languages: Indices  # those that enough of the cohort write
    tail: Tail
    spares: frozenset[int]  # by `writer_id`: further accounts of a writer who is in the cohort

    @staticmethod
    def fit(accounts: Accounts) -> "StyleSpace":
        """Fits to a sample of the accounts, chosen by hash. Raises `UserError` if they are few."""
        names, batch = _sample(accounts)
        first = batch.only(batch.owners < _COHORT)
        lexicon = Lexicon.learn(map(first.texts_of, range(min(len(names), _COHORT))))
        sources = [ClassPosts(name, "background", (), 0) for name in names]
        view = StyleVectoriser.fit(ClassSamples.read(sources, first, lexicon), lexicon)
        vocabulary, grams = view.vocabulary, lexicon.grams(batch.texts)
        present, languages = vocabulary.present(grams), lexicon.languages(batch, grams)
        pooled = vocabulary.pool(present, batch.bounds[:-1], batch.bounds[1:])
        usual = pooled.total(np.full(len(names), 1 / len(names), np.float32), len(vocabulary))
        features = FeatureSpace(lexicon, vocabulary, usual, view.usual_rates.astype(np.float32))
        vectors = _vectors(features, present, batch.bounds)
        gram = _gram(vectors, len(vocabulary))
        known = np.flatnonzero(np.bincount(languages[:_COHORT]) >= _LEAST_IN_LANGUAGE)
        if len(judged := np.flatnonzero(np.isin(languages, known))) < _LEAST_IN_LANGUAGE:
            raise UserError(
                f"To say how unusual a likeness is, {_LEAST_IN_LANGUAGE} accounts must write one "
                "language, and fewer do."
            )
        spares = _spares(features, present, batch.bounds[: _COHORT + 1])
        if len(judged) - len(spares) < _LEAST_IN_LANGUAGE:  # too few would be left to compare with
            spares = spares[:0]
        cohort = np.setdiff1d(np.arange(min(len(names), _COHORT)), spares)
        judged = np.setdiff1d(judged, spares)
        whitener = _Whitener.fit(gram[np.ix_(cohort, cohort)])
        projections = gram[np.ix_(judged, cohort)] @ whitener.basis
        norms = whitener.norms(projections)
        products = gram[np.ix_(judged, judged)] - projections @ projections.T
        scores = standardised(products, norms[:, None], norms)[np.triu_indices(len(judged), 1)]
        return StyleSpace(
            digest([(post.account, post.text) for post in batch.posts]),
            features,
            _table(vectors, cohort, len(vocabulary)),
            whitener,
            known,
            Tail.fit(scores, len(judged)),
            frozenset(writer_id(names[row]) for row in spares),
        )

    def is_spare(self, account: str) -> bool:
        """Says whether another account stands for its writer, wherever chance is measured."""
        return writer_id(account) in self.spares

    def profiles(self, groups: Groups) -> Profiles:
        """Returns the profile of each group of posts in time order. Give a hundred or so."""
        batch, lexicon = own_words(groups), self.features.lexicon
        grams = lexicon.grams(batch.texts)
        judged = np.isin(lexicon.languages(batch, grams), self.languages)
        vectors = _vectors(self.features, self.features.vocabulary.present(grams), batch.bounds)
        projections = (vectors @ self.cohort) @ self.whitener.basis
        norms = self.whitener.norms(projections)
        keys = text_keys(batch.shingles).tolist()
        texts = [frozenset(keys[start:end]) - {0} for start, end in pairwise(batch.bounds.tolist())]
        return Profiles(vectors, projections, norms, texts, np.diff(batch.bounds) * judged)

    def weights(self, profile: Profiles, columns: Indices) -> Floats:
        """Returns about what each column of another account adds to its score with this one."""
        own = profile.vectors.total(np.ones(1, np.float32), len(self.features.vocabulary))
        rows = self.cohort.rows[columns, : self.cohort.classes]
        usual = rows @ (self.whitener.basis @ profile.projections[0]) * self.cohort.scales[columns]
        factor, slope, _ = profile.norms[0]
        return np.asarray((own[columns] - usual) * factor * factor * 2 * slope)

    @cached_property
    def directions(self) -> Floats:
        """Cohort by projections: a vector less this mix of the cohort's vectors is whitened."""
        roots = np.sqrt(self.whitener.eigenvalues)
        return np.asarray(self.whitener.basis * roots / (roots + _PENALTY**0.5))


def own_words(groups: Groups) -> TextBatch:
    """Returns the posts of each group that show its style."""
    return TextBatch.of([posts[-MOST_POSTS:] for posts in groups]).original().in_one_script()


def _sample(accounts: Accounts) -> tuple[list[str], TextBatch]:
    able = (name for name, posts in accounts.items() if len(posts) >= LEAST_POSTS)
    names = nsmallest(_SAMPLE, able, key=lambda name: (writer_id(name), name))
    batch = own_words([accounts[name] for name in names])
    enough = np.diff(batch.bounds) >= LEAST_POSTS
    if enough.sum() < LEAST_ACCOUNTS:
        raise UserError(
            f"To say how unusual a likeness is, there must be {LEAST_ACCOUNTS} accounts with "
            f"{LEAST_POSTS} distinct posts each. There are {enough.sum()}."
        )
    batch, numbers = batch.only(enough[batch.owners]), enough.cumsum() - 1
    names = list(compress(names, enough))
    return names, replace(batch, owners=numbers[batch.owners], writers=len(names))


def _vectors(features: FeatureSpace, present: Present, bounds: Indices) -> Vectors:
    """Unlike a window's, an account's families are not each scaled to a length: it links more."""
    vocabulary = features.vocabulary
    vectors = vocabulary.count(present, bounds[:-1], bounds[1:])
    emphasis = vocabulary.emphasis * np.array(params.FAMILY_SHARES, np.float32)[vocabulary.families]
    squares = vectors.values
    squares **= np.float32(_COUNT_POWER / params.COUNT_POWER)
    squares *= emphasis.take(vectors.columns)
    for start, end in pairwise(vectors.bounds.tolist()):
        squares[start:end] /= squares[start:end].sum() + 1e-9
    np.sqrt(squares, out=squares)
    return vectors


def _spares(features: FeatureSpace, present: Present, bounds: Indices) -> Indices:
    """The rows to drop from the cohort, if each writer is to count once."""
    halves = _vectors(features, present, np.sort([*bounds, *(bounds[:-1] + bounds[1:]) // 2]))
    return spare_accounts(_gram(halves, len(features.vocabulary)), np.diff(bounds), _PENALTY)


def _table(vectors: Vectors, rows: Indices, width: int) -> Weights:
    table = np.zeros((width, len(rows)), np.float32)
    for at, row in enumerate(rows.tolist()):
        one = vectors.rows(row, row + 1)
        table[one.columns, at] = one.values
    return Weights.quantised(table)


def _gram(vectors: Vectors, width: int) -> Floats:
    parts = np.array_split(np.arange(len(vectors)), -(-len(vectors) // _COHORT))
    gram = np.hstack([vectors @ _table(vectors, rows, width) for rows in parts])
    return np.asarray((gram + gram.T) / 2)
