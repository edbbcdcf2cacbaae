import string

import pytest

from tests.reporting.catalogues import CATALOGUES, read, source_messages

pytestmark = pytest.mark.parametrize("path", CATALOGUES, ids=lambda path: path.parent.name)


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def keys(catalogue):
    return {(message.context, *forms(message.id)) for message in catalogue if message.id}


def placeholders(text):
    return {(name, spec) for _, name, spec, _ in string.Formatter().parse(text) if name}


def test_the_catalogue_has_just_the_sentences_of_the_source(path):
    assert keys(read(path)) == keys(source_messages()), "Run `make translations`."


def test_every_sentence_is_translated_with_the_same_placeholders(path):
    for message in filter(lambda message: message.id, read(path)):
        english, translated = forms(message.id), forms(message.string)
        assert all(translated) and not message.fuzzy, english
        assert placeholders(translated[-1]) == placeholders(english[-1]), english
        assert placeholders(translated[0]) <= placeholders(" ".join(english)), english
