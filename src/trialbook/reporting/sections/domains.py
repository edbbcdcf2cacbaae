"""The score in each domain."""

from collections.abc import Iterator
from dataclasses import replace

from trialbook.reporting import terms as wording
from trialbook.reporting.contents import Contents
from trialbook.reporting.document import Aside, Block, Cell, Paragraph, matrix, named
from trialbook.reporting.language import Language
from trialbook.reporting.numbers import figure_cell

_MOST_DOMAINS = 24


def domains(say: Language, found: Contents) -> Iterator[Block]:
    scores = [
        {group.name: group.score for group in system.by.get("domain", ()) if group.score}
        for system in found.systems
    ]
    sizes: dict[str | None, set[int]] = {}
    for figures in scores:
        for name, figure in figures.items():
            sizes.setdefault(name, set()).add(figure.tasks)
    if len(sizes) < 2:
        return
    shown = sorted(sizes, key=lambda name: (-max(sizes[name]), name or ""))[:_MOST_DOMAINS]
    scheme = wording.scheme_title(found.scores.scheme)
    yield Paragraph(
        say.pick(
            f"{scheme} in each domain, above its 95% interval. Few tasks make a wide interval.",
            f"{scheme} je Fachgebiet, darunter das 95-%-Intervall. Bei wenigen Aufgaben ist es breit.",
        )
    )
    systems = [Cell(named(system.system)) for system in found.systems]
    titles = [_title(say, name, sizes[name]) for name in shown]

    def cell(system: int, domain: int) -> Cell:
        return figure_cell(scores[system].get(shown[domain]), shaded=True)

    if len(titles) > len(systems):
        yield from matrix(say.pick("Domain", "Fachgebiet"), titles, systems, lambda row, at: cell(at, row))
    else:
        yield from matrix("System", systems, titles, cell)
    if len(sizes) > len(shown):
        yield Aside(
            say.pick(
                f"These are the {len(shown)} largest of {say.count(len(sizes))} domains. "
                "`trialbook score --by domain` gives all.",
                f"Dies sind die {len(shown)} größten von {say.count(len(sizes))} Fachgebieten. "
                "`trialbook score --by domain` nennt alle.",
            )
        )


def _title(say: Language, name: str | None, sizes: set[int]) -> Cell:
    title = Cell(say.pick("(none)", "(keines)") if name is None else named(name))
    fewest = f"{say.count(min(sizes))}–" if len(sizes) > 1 else ""
    return replace(title, note=fewest + say.counted(max(sizes), "task"))
