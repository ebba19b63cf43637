"""Tell the packages that pip installed in a folder from the user's own."""

import csv
import json
from contextlib import suppress
from pathlib import Path


def installed_names(folder: Path, entries: list[str]) -> set[str]:
    """The lower-case names in `folder` of other people's packages and modules.

    `pip install . -t` puts the user's own package there too, and records that it came from a local folder.
    """
    records = [folder / name for name in entries if name.endswith(".dist-info")]
    own = {name for each in records if _is_local(each) for name in _top_names(each)}
    return {name for each in records for name in _top_names(each)} - own


def _is_local(record: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return "dir_info" in json.loads((record / "direct_url.json").read_bytes())
    return False


def _top_names(record: Path) -> set[str]:
    with suppress(OSError, ValueError, csv.Error):
        rows = csv.reader((record / "RECORD").read_text("utf-8").splitlines())
        return {row[0].partition("/")[0].lower() for row in rows if row}
    return {record.name.partition("-")[0].lower()}
