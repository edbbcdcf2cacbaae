from pathlib import Path
from typing import Annotated

import typer

from trialbook.cli.counting import CountingFlags, SchemeFlag, SystemsFlag
from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.cli.sources import Paths, SourceFlags


def command(
    paths: Paths,
    *,
    about: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A YAML file of what the trials cannot say, such as built_by."),
    ] = None,
    scheme: SchemeFlag = None,
    system: SystemsFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
    as_json: Json = False,
) -> None:
    """Answer the five questions to ask of any score, and say what to distrust.

    What counts as success? How often did it run? Do tasks count equally? Who built it and who judged?
    What exactly ran, at what price?

    A PATH that ends in .yaml is a published claim with no trials, such as {score: 48.3%, tasks: 85}. It gets
    the interval that its task count allows and its open questions. Several are checked for comparability.

    \b
    Examples:
      trialbook audit runs/first.db
      trialbook audit logs/ --about about.yaml
      trialbook audit their-claim.yaml other-claim.yaml
    """
    from trialbook.api.audit import audit, is_claim_file

    data = paths if any(map(is_claim_file, paths)) else source.load(paths)
    emit(audit(data, about=about, scheme=scheme, system=system, **counting.choices()), as_json)
