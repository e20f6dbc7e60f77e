from samehand.models.records import Post
from samehand.models.text.batch import TextBatch


def texts_of(reading):
    spans = zip(reading.texts.starts, reading.texts.ends, strict=True)
    return [reading.texts.text(start + 1, end - 1) for start, end in spans]


def read(*writers):
    return TextBatch.of([[Post(text, "a", 0, text) for text in texts] for texts in writers])


def test_a_lasting_subject_goes_in_every_form_and_for_its_writer_alone():
    about = ["Harbours lol", "the harbour, lol", "lol HARBOUR"] * 3
    reading = read(about, ["the harbour, lol"])
    cut = texts_of(reading.without_subjects(read(["nothing of the kind"])))
    assert cut == [*["lol", "the, lol", "lol"] * 3, "the harbour, lol"]
    assert texts_of(reading)[:-1] == about


def test_a_word_of_a_minority_of_posts_stays():
    texts = ["the harbour"] * 8 + [f"{letter * 6} ok" for letter in "abcdefghijklmnop"]
    assert texts_of(read(texts).without_subjects(read(["nothing of the kind"]))) == texts


def test_a_word_that_everyone_uses_stays():
    texts = ["it would do"] * 10
    assert texts_of(read(texts).without_subjects(read(["would you", "no"]))) == texts
