"""The models' tuned constants, each with how it was chosen.

"The cases" are tweets-en, chat-en, chat-ja and irc-en (docs/accuracy.md). "Tuned on the cases"
means that recall on them was the guide, and that the other values tried are not on record. The
constants of the calibration and of the text filters stand beside the code that explains them.
"""

# Features. Tuned on the cases.
VOCABULARY = 90_000
COMMON_WORDS = 300
COUNT_POWER = 0.4  # a feature's value grows as this power of the number of posts that show it
FAMILY_SHARES = (4, 2, 2, 2, 2, 2, 1, 1)  # of a window's squared length
BURSTINESS_POWER = 4  # how hard an n-gram is discounted for coming in bursts, as a topic does
RARE_WINDOWS = 3  # an n-gram in this many windows has half of its weight
# A family that holds much less than this share of a window's weight gets less than its length,
# or one chance n-gram would be a large part of the vector, as in scripts without spaces. From 0.01
# to 0.05 the cases are level, and by 0.12 they fall. With history as the background and no
# prefilter, it takes forum-zh from 0.31 to about 0.5, so that case is not held out for this one.
FAMILY_FLOOR = 0.04

# Flattened views. Tuned on the cases.
FLAT_POSTS = 8  # fewer may be flat by chance
FLAT_SLIPS = 0.05  # the share of a flat account's posts that may show what the view leaves out
FLAT_VOCABULARY = 20_000  # recall was 0.42 from 16,000 to 28,000, and 0.43 with every family

# Smoothing, so that rare n-grams get no great weight. The values' source is not on record.
VARIANCE_FLOOR = 5  # over the number of windows, added to an n-gram's variances
PREFILTER_SMOOTHING = 3  # mean counts, added to each slot's

# Samples. The first is tuned on the cases; the others bound time and memory.
SAMPLE_POSTS = 12
CLASS_SAMPLES = 10
CLASS_POSTS = 400
CLASS_CHARS = 60_000
# Old habits return, so no sample is forgotten outright. A judgement, not tuned.
LEAST_DECAY_WEIGHT = 1 / 16
RECENT_QUANTILE = 0.9  # of a writer's times, from which age counts back. Also a judgement.

# Scorers. Tuned on the cases.
RIDGE_PENALTY = 1.3
RIDGE_WEIGHT = 1.0
BAYES_WEIGHT = 0.15
BAYES_VOCABULARY = 12_000
BAYES_SMOOTHING = 20.0
BAYES_PSEUDO_COUNT = 0.02
# The cheaper scorers need only enough classes to normalise over: one and two cache lines.
BAYES_REFERENCES = 64
PREFILTER_CLASSES = 128
# At a rate r, the prefilter passes SCALE * r ** POWER of strangers. Set to trade time against
# lost catches on the cases.
PREFILTER_SCALE, PREFILTER_POWER = 25, 0.82
# An account is not tested on so few posts that this normalised score could not alert. Three cases'
# best alias had 11 at 8 posts, and 16 at 20. The second number is for several shards, where a test
# costs more. With 300 to 3,000 authors, it delays the alerts of about 2 aliases in 1,000.
# Those are missed if they stop before a later test. A whole window is always tested.
HIGHEST_SCORES = 20, 8

# Score normalisation.
# About how well two scorers agree on strangers. It only evens out the spread of the background
# classes that a later scorer lacks. Its source is not on record.
SCORER_CORRELATION = 0.7
# The fewest classes that chance matches are counted over: the size of the cases' watchlists.
REFERENCE_CLASSES = 50

# Stretches scored at each calibration length. They bound time, and favour the length that spends
# most of the false-alert rate.
HELD_OUT_STRETCHES = (200, 200, 250, 700, 120)
FLAT_STRETCHES = (0, 0, 200, 350, 40)  # in a flattened view
COHORT_STRETCHES = (200, 200, 200, None, 40)
# With over `WIDE_SHARDS` every shard scores them, and so few posts almost never alert among so many
# authors. Known strangers calibrate the two shortest lengths alone.
LONG_COHORT_STRETCHES = (0, 0, 100, *COHORT_STRETCHES[3:])

# Epochs. These bound time and memory, and are not tuned.
SHARD_AUTHORS = 160  # on average, at most
# With more shards the vocabularies are halved, and so are the weights. On the cases, that loses
# 0.005 of recall.
WIDE_SHARDS = 16
# The shards, changed last, that can still learn in place. With over `WIDE_SHARDS`, few changes
# would find theirs among them, so only the second number are kept.
KEPT_LEARNERS = 8, 2
EPOCH_AUTHORS = 256  # those that the feature space is fitted to
BACKGROUND_TURNOVER = 0.2  # the share of strangers that must change for a new epoch
WATCHLIST_TURNOVER = 0.5  # the same for the watched authors' posts
SCRIPT_SHARE = 0.2  # of an author's posts: the vocabulary covers a script that has this many
