"""The kind of task in each domain, and its prompt."""

from trialbook.starters.professional.circuit import CIRCUIT
from trialbook.starters.professional.deadlines import DEADLINES
from trialbook.starters.professional.ledger import LEDGER
from trialbook.starters.professional.model import Kind
from trialbook.starters.professional.repair import REPAIR
from trialbook.starters.professional.schedule import SCHEDULE
from trialbook.starters.professional.wages import WAGES

KINDS = {
    "finance": LEDGER,
    "law": DEADLINES,
    "data": REPAIR,
    "electronics": CIRCUIT,
    "projects": SCHEDULE,
    "payroll": WAGES,
}

_PROMPT = """\
{brief}

The files are in your work folder, which is the current directory. Save your result there as {output}: \
UTF-8, separated by commas, with the rows in any order and no others, under this header line:

{header}

Only that file is graded, and its values must be exact."""


def prompt_of(kind: Kind) -> str:
    return _PROMPT.format(brief=kind.brief, output=kind.output, header=",".join(kind.columns))
