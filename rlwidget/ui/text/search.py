"""A search as plain text."""

from ..state.schema import SearchState


def notes_of(search: SearchState) -> list[str]:
    line = "Trade-off, {speedup:.1f}× in one run, with {label}. {change}"
    return [*search["notes"], *(line.format(**one) for one in search["trade_offs"])]


def bars_of(search: SearchState) -> dict[str, dict[str, float]]:
    return {one["label"]: one["phases"] for one in search["candidates"] if one["phases"]}


def search_text(search: SearchState) -> str:
    rows = (
        f"  {one['label']}: {one['figure'] or one['status']}. {one['reason']}"
        for one in search["candidates"]
    )
    return "\n".join([search["headline"], *rows, *notes_of(search), search["python"]]).strip()
