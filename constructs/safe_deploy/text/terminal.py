"""Text that is safe to show in a terminal, alone or as a table."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that it cannot drive the terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def columns(rows: Iterable[Iterable[object]]) -> list[str]:
    """One aligned line for each row. A cell that looks like a number is left as it is."""
    from tabulate import tabulate  # at the top, it would slow --help

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True, preserve_whitespace=True).splitlines()
