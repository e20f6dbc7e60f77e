from samehand.models.records import Post
from samehand.models.text.batch import TextBatch
from samehand.models.text.subjects import stem_shares, without_subjects


def written(texts):
    spans = zip(texts.starts, texts.ends, strict=True)
    return [texts.text(start + 1, end - 1) for start, end in spans]


def cut(batch, background):
    return written(without_subjects(batch.texts, batch.bounds, stem_shares(read(background).texts)))


def read(*writers):
    return TextBatch.of([[Post(text, "a", 0, text) for text in texts] for texts in writers])


def test_a_lasting_subject_goes_in_every_form_and_for_its_writer_alone():
    about = ["Harbours lol", "the harbour, lol", "lol HARBOUR"] * 3
    batch = read(about, ["the harbour, lol"])
    left = cut(batch, ["nothing of the kind"])
    assert left == [*["lol", "the, lol", "lol"] * 3, "the harbour, lol"]
    assert written(batch.texts)[:-1] == about


def test_a_word_of_a_minority_of_posts_stays():
    texts = ["the harbour"] * 8 + [f"{letter * 6} ok" for letter in "abcdefghijklmnopqrstuvwx"]
    assert cut(read(texts), ["nothing of the kind"]) == texts


def test_the_rarer_words_of_a_subject_go_with_it():
    texts = ["the harbour"] * 8 + ["a mooring would do"] * 3 + ["my breakfast"]
    left = cut(read(texts), ["would you", "no"])
    assert left == ["the"] * 8 + ["a would do"] * 3 + ["my breakfast"]


def test_a_word_that_everyone_uses_stays():
    texts = ["it would do"] * 10
    assert cut(read(texts), ["would you", "no"]) == texts


def test_a_short_word_is_a_subject_only_in_mid_sentence():
    assert cut(read(["a tax on it"] * 8 + ["Tax!"]), ["no"]) == ["a on it"] * 8 + ["!"]
    texts = ["lol no", "as if lol", "so, lol, no"] * 8
    assert cut(read(texts), ["no"]) == texts
