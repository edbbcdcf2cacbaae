import unicodedata

import pytest

from trialbook.records.search_words import folded, spans, words_of


def marked(text, query):
    return [text[start:end] for start, end in spans(text, words_of(query))]


@pytest.mark.parametrize(
    ("query", "written"),
    [
        ("ärger", "Ärger"),
        ("ärger", unicodedata.normalize("NFD", "ÄRGER")),
        (unicodedata.normalize("NFD", "Ärger"), "ärger"),
        ("STRASSE", "Straße"),
        ("straße", "STRASSE"),
        ("ΟΔΟΣ", "οδός"),
        ("istanbul", "İSTANBUL"),
        ("IŞIK", "ışık"),
        ("ошибка", "ОШИБКА"),
        ("退", "退"),
        ("한글", unicodedata.normalize("NFD", "한글")),
        ("abc", "ＡＢＣ"),
        ('"no  such"', "No\r\n\tsuch"),
        ("a*(b", "A*(b"),
        ('say"', 'say"'),
    ],
)
def test_a_word_is_found_and_marked_as_it_was_written(query, written):
    text = f"ﬁrst ß  \n then {written}, and é more"
    assert all(word in folded(text) for word in words_of(query))
    assert marked(text, query) == [written]


def test_accents_tell_words_apart():
    assert marked("a larger charger", "ärger") == []


def test_quotes_make_a_phrase_and_nothing_else_is_special():
    assert words_of('One "two  Three" OR -x* „vier fünf“ one "open') == [
        *("one", "two three", "or", "-x*", "vier fünf", '"open')
    ]
    assert words_of('  " " ') == []


def test_overlapping_words_are_marked_once():
    assert marked("refunded, refund", "refund funded") == ["refunded", "refund"]
