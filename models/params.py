"""The models' tuned constants, each with how it was chosen.

"Development cases" are tweets-en, chat-en, chat-ja and irc-en (docs/accuracy.md). Where a value
was set on them, the other values that were tried are not on record unless they are given here.
The calibration's constants stand beside its mathematics.
"""

# Fusion. Set on the development cases.
FUSION_WEIGHTS = {"linear": 1.0, "naive_bayes": 0.15}
# About how well two scorers agree on strangers. It only evens out the spread of the background
# classes that a later scorer lacks. Its source is not on record.
SCORER_CORRELATION = 0.7
# Gives strangers' best scores a tail that falls exponentially. Set on the development cases.
SCORE_ROOT = 0.45
# The fewest classes that chance matches are counted over: the development cases' watchlist.
REFERENCE_CLASSES = 50
