import pytest

from samehand.models.text.flattening import Traits, flattened, traits
from samehand.models.text.normalising import prepare


@pytest.mark.parametrize(
    ("text", "lowered", "bare"),
    [
        ("Don't,  JOE!", "don't,  joe!", "dont joe"),
        ("- Привет 😀 @ann :)\n", "- привет 😀 @ann :)\n", "привет @ann"),
        ("そう、ですね。𠮷", "そう、ですね。𠮷", "そうですね𠮷"),
        ("?!", "?!", ""),
    ],
)
def test_a_flattened_post_reads_as_if_it_had_been_written_so(text, lowered, bare):
    def read(texts):
        return [*map(texts.text, texts.starts, texts.ends)]

    assert read(flattened(prepare([text] * 2), signs=True)) == read(prepare([lowered] * 2))
    assert read(flattened(prepare([text] * 2), signs=False)) == read(prepare([bare] * 2))


def test_traits_are_counted_by_post_and_links_and_mentions_show_none():
    posts = ["ok @Ann http://A.example/?x", "OK!", "Ok 😀", "ok \ufe0f", "はいw", "12"]
    counts = Traits.of(traits(prepare(posts)).sum(keepdims=True))
    assert [one.item() for one in counts] == [4, 2, 2, 4]
