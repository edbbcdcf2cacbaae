from collections.abc import Iterator

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.records.trial import Trial


class AcmeFormat(Format):
    name = "acme"
    description = "JSON Lines with one `acme_case` in each line"

    def detect(self, file: File) -> bool:
        return "acme_case" in file.keys

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        for _line, record in file.records(dict, reading.notices):
            trial = Trial(
                record["bot"], record["acme_case"], passed=record["ok"], seconds=record["ms"] / 1000
            )
            yield Found(trial, id=record["uuid"])
