from typing import Annotated

import typer

from trialbook.cli.counting import GatedWeightsFlag, share, two_shares
from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.records.errors import TrialbookError


def _whole(text: str) -> int:
    """`320000000`, `320,000,000` or `320e6`."""
    try:
        number = float(text.replace(",", ""))
    except ValueError:
        number = 0.5
    if not number.is_integer():
        raise typer.BadParameter(f"'{text}' is not a whole number. Write it as 320000000 or 320e6.")
    return int(number)


def command(
    *,
    rate: Annotated[
        float | None, typer.Option(parser=share, metavar="SHARE", help="Give pass@k and pass^k at this rate.")
    ] = None,
    target: Annotated[
        float | None,
        typer.Option(parser=share, metavar="SHARE", help="Give the rate needed for this pass^k."),
    ] = None,
    k: Annotated[
        int | None, typer.Option("--k", metavar="K", help="With --rate or --target. Default: 3.")
    ] = None,
    criteria_met: Annotated[
        float | None,
        typer.Option(
            parser=share, metavar="SHARE", help="Give the gated score of a trial that met this share."
        ),
    ] = None,
    gate_missed: Annotated[bool, typer.Option("--gate-missed", help="That trial missed a gate.")] = False,
    objective: Annotated[
        float | None, typer.Option(metavar="X", help="The cost of that trial's design.")
    ] = None,
    bound: Annotated[float | None, typer.Option(metavar="X", help="That cost's proven lower bound.")] = None,
    gated_weights: GatedWeightsFlag = None,
    events: Annotated[
        int | None, typer.Option(parser=_whole, metavar="N", help="Give this count as a rate per million.")
    ] = None,
    among: Annotated[
        int | None, typer.Option(parser=_whole, metavar="N", help="The total for --events.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Do what-if arithmetic: pass@k and pass^k, the rate needed, a gated score, a rate per million.

    \b
    Examples:
      trialbook calc --rate 80% --k 3
      trialbook calc --target 95% --k 8
      trialbook calc --criteria-met 91% --gate-missed
      trialbook calc --events 504 --among 320e6
    """
    from trialbook.analysis.schemes import GATED_WEIGHTS
    from trialbook.api import calc

    questions = {
        "repeats": (rate, target, k),
        "gated": (criteria_met, gate_missed or None, objective, bound, gated_weights),
        "per million": (events, among),
    }
    asked = sum(any(flag is not None for flag in flags) for flags in questions.values())
    if asked > 1 or None not in (rate, target):
        raise TrialbookError("These flags belong to different questions. Ask one at a time: see calc --help.")
    if rate is not None:
        result = calc.repeats(rate, 3 if k is None else k)
    elif target is not None:
        result = calc.rate_needed(target, 3 if k is None else k)
    elif criteria_met is not None:
        weights = two_shares(gated_weights) or GATED_WEIGHTS
        result = calc.gated(
            criteria_met, gates_held=not gate_missed, objective=objective, bound=bound, weights=weights
        )
    elif events is not None and among is not None:
        result = calc.per_million(events, among)
    else:
        raise TrialbookError(
            "Give --rate, --target, --criteria-met, or --events with --among: see calc --help."
        )
    emit(result, as_json)
