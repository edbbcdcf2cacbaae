import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from trialbook.cli.counting import CountingFlags, SchemeFlag, SystemsFlag, share
from trialbook.cli.flags import Json
from trialbook.cli.output import emit
from trialbook.cli.sources import SourceFlags

_TIME = re.compile(r"(\d+\.?\d*|\.\d+) ?(s|sec|m|min|h)?", re.IGNORECASE)


def _seconds(text: str) -> float:
    if not (found := _TIME.fullmatch(text.strip())):
        raise typer.BadParameter(f"'{text}' is not a time. Write it as 50s, 2min or 1.5h.")
    return float(found[1]) * {"s": 1, "m": 60, "h": 3600}[(found[2] or "s")[0].lower()]


def _time(text: str) -> Any:
    return typer.Option(parser=_seconds, metavar="TIME", help=text)


@dataclass(frozen=True)
class DelegationFlags:
    direct: Annotated[
        float | None, _time("Ask if delegating pays: the time that a task takes without an agent, as in 50s.")
    ] = None
    brief: Annotated[float | None, _time("The time to tell the agent what to do. Default: 0.")] = None
    check: Annotated[float | None, _time("The time to check its result. Default: 0.")] = None
    redo: Annotated[float | None, _time("The time to do it by hand after a failure. Default: --direct.")] = (
        None
    )
    hourly_rate: Annotated[
        float | None, typer.Option(metavar="USD", help="What your hour is worth, to weigh the agent's cost.")
    ] = None
    unattended: Annotated[bool, typer.Option("--unattended", help="You do not wait for the agent.")] = False
    pass_rate: Annotated[
        float | None, typer.Option(parser=share, metavar="SHARE", help="With no PATH: how often it passes.")
    ] = None
    agent_seconds: Annotated[float | None, _time("With no PATH: the time that it takes.")] = None
    agent_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="With no PATH: what one task costs.")
    ] = None

    def given(self) -> Any:
        return {name: flag for name, flag in asdict(self).items() if flag is not None and flag is not False}


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", help="The systems' books, tables or logs.", readable=False),
    ] = None,
    *,
    margin: Annotated[
        float,
        typer.Option(
            parser=share, metavar="POINTS", help="How far below the best a cheaper system may be: 5%."
        ),
    ] = 0.05,
    delegation: DelegationFlags,
    usage: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Give adoption per million, from a table of period, agent and total."
        ),
    ] = None,
    scheme: SchemeFlag = None,
    system: SystemsFlag = None,
    counting: CountingFlags,
    source: SourceFlags,
    as_json: Json = False,
) -> None:
    """Choose a system: score against cost, model against harness, agent against doing it yourself.

    \b
    Examples:
      trialbook choose runs/matrix.db --margin 3%
      trialbook choose runs/first.db --direct 5min --brief 30s --check 20s --hourly-rate 60
      trialbook choose --direct 50s --brief 15s --pass-rate 80% --agent-seconds 20
      trialbook choose --usage orders.csv
    """
    from trialbook.api.choose import choose

    choice = choose(
        source.load(paths) if paths else None,
        margin=margin,
        delegation=delegation.given(),
        usage=usage,
        encoding=source.encoding,
        scheme=scheme,
        system=system,
        **counting.choices(),
    )
    emit(choice, as_json)
