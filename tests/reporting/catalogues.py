"""Brings each language's catalogue up to date with the source. `make translations` runs it."""

from babel.messages import Catalog, extract, pofile

from tests.conftest import ROOT

SOURCE = ROOT / "src" / "trialbook"
CATALOGUES = sorted((SOURCE / "reporting" / "locale").glob("*/messages.po"))
_FILES = [("**.py", "python"), ("**/templates/*.html", "jinja2.ext:babel_extract")]
_FUNCTIONS = {"_": None, "Message": None, "ngettext": (1, 2), "Plural": (1, 2), "pgettext": ((1, "c"), 2)}


def source_messages():
    found = Catalog()
    for _file, _line, message, _comments, context in extract.extract_from_dir(
        SOURCE, _FILES, keywords=_FUNCTIONS
    ):
        found.add(message, context=context)
    return found


def read(path):
    with path.open("rb") as file:
        return pofile.read_po(file)


if __name__ == "__main__":
    template = source_messages()
    for path in CATALOGUES:
        catalogue = read(path)
        catalogue.update(template, no_fuzzy_matching=True, update_creation_date=False)
        for message in catalogue:
            message.flags.discard("python-format")  # A percent sign in our text is never a placeholder.
        with path.open("wb") as file:
            pofile.write_po(
                file, catalogue, width=110, no_location=True, sort_output=True, ignore_obsolete=True
            )
