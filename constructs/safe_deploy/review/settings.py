"""Which rules to report and what fails, from `pyproject.toml` and the command line."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from safe_deploy.model.drill_rules import DrillRule
from safe_deploy.model.options import OptionError
from safe_deploy.review.rules import RULES, ReviewRule
from safe_deploy.review.rules.rule import nearest
from safe_deploy.template.values import TemplateError

_TABLE = "tool.safe-deploy.review"
_KEYS = ("select", "ignore", "baseline", "fail-on")
_OUR_NAME = re.compile(r"(?i)(cdk[-_]?)?safe[-_]?deploy")


@dataclass(frozen=True)
class Settings:
    """With nothing selected, every rule is."""

    select: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    baseline: Path | None = None
    fail_on: str = "error"

    def reports(self, rule: str) -> bool:
        """Whether the findings of a rule are wanted."""
        return rule not in self.ignore and (rule in self.select or not self.select)

    def overridden(
        self, *, select: list[str], ignore: list[str], baseline: Path | None, fail_on: str | None
    ) -> "Settings":
        """With the command line's options. Its `ignore` adds to the file's, and the others replace the file's."""
        chosen = _ids("--select", select)
        settings = Settings(
            chosen or self.select,
            (self.ignore - chosen) | _ids("--ignore", ignore),
            baseline or self.baseline,
            fail_on or self.fail_on,
        )
        if settings.select and settings.select <= settings.ignore:
            remedy = "every selected rule is also ignored, so nothing would be reviewed. Stop ignoring one."
            raise OptionError("--select" if chosen else "select", ",".join(sorted(settings.select)), remedy)
        return settings


def rule_named(option: str, id: str) -> ReviewRule:
    """The rule with this id, which may have the prefix that the CDK's acknowledgements use."""
    plain = id.strip().removeprefix("SafeDeploy::")
    if plain in RULES:
        return RULES[plain]
    if plain in get_args(DrillRule):
        raise OptionError(option, id, "this is a finding of the drill, not a rule of the review. See docs/drill.md.")
    raise OptionError(option, id, f"there is no such rule. The nearest is {nearest(plain)}.")


def read_settings(folder: Path) -> Settings:
    """The settings in the nearest `pyproject.toml` that has any, in `folder` or above it within its repository."""
    for each in (folder, *folder.parents):
        file = each / "pyproject.toml"
        if file.is_file() and (table := _table(file)) is not None:
            return _settings(file, table)
        if (each / ".git").exists():
            break
    return Settings()


def _table(file: Path) -> Any:
    try:
        found: Any = tomllib.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise TemplateError(f"{file} is not valid TOML: {error}.") from None
    _refuse_near_misses(file, found.get("tool"))
    for key in _TABLE.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _refuse_near_misses(file: Path, tools: Any) -> None:
    for name, table in tools.items() if isinstance(tools, dict) else ():
        if not (_OUR_NAME.fullmatch(name) and isinstance(table, dict)):
            continue
        if "review" in table and f"tool.{name}.review" != _TABLE:
            raise TemplateError(f"{file}: the review does not read [tool.{name}.review]. Rename it to [{_TABLE}].")
        if keys := [key for key in table if key.replace("_", "-") in _KEYS]:
            raise TemplateError(f"{file}: the review does not read {keys[0]} in [tool.{name}]. Move it to [{_TABLE}].")


def _settings(file: Path, table: Any) -> Settings:
    if not isinstance(table, dict):
        raise OptionError(f"{file}: {_TABLE}", table, f"write it as a table, under [{_TABLE}].")
    settings = Settings()
    for key, value in table.items():
        option = f"{file}: {key}"
        match key, value:
            case "select" | "ignore", list() if all(isinstance(each, str) for each in value):
                settings = replace(settings, **{key: _ids(option, value)})  # type: ignore[arg-type]
            case "select" | "ignore", _:
                raise OptionError(option, value, 'write a list of rules, such as ["no-canary"].')
            case "baseline", str() if value:
                settings = replace(settings, baseline=file.parent / value)
            case "baseline", _:
                raise OptionError(option, value, "write the path of a file, from the folder of pyproject.toml.")
            case "fail-on", "error" | "warning":
                settings = replace(settings, fail_on=value)
            case "fail-on", _:
                raise OptionError(option, value, 'write "error" or "warning".')
            case _:
                raise OptionError(option, value, f"[{_TABLE}] has no such setting. Choose from: {', '.join(_KEYS)}.")
    return settings


def _ids(option: str, given: Iterable[str]) -> frozenset[str]:
    return frozenset(rule_named(option, id).id for each in given for id in each.split(","))
