"""What our hooks check in a release."""

from dataclasses import dataclass
from typing import Literal

from safe_deploy.template.arns import arn_near
from safe_deploy.template.functions import AliasRelease, variable
from safe_deploy.template.roles import role_allows
from safe_deploy.template.values import Value
from safe_deploy_runtime import contract

Moment = Literal["Before", "After"]

MOMENTS: tuple[Moment, ...] = ("Before", "After")

_HANDLERS: dict[Moment, str] = {"Before": contract.BEFORE_HOOK_HANDLER, "After": contract.AFTER_HOOK_HANDLER}
_USER_HOOK_TAGS: dict[Moment, str] = {"Before": contract.BEFORE_HOOK_TAG, "After": contract.AFTER_HOOK_TAG}
_READS = ("codedeploy:GetDeployment", "codedeploy:ListTagsForResource")

# Release 0.1.0 gave each release its own hooks, with these variables in place of the tags.
_OLD_HANDLER = "safe_deploy_runtime.hook.handler"
_OLD_VARIABLES = {
    contract.VERSION_TAG: "VERSION_ARN",
    contract.IMPORT_CHECK_TAG: "PING",
    contract.SMOKE_EVENTS_TAG: "SMOKE_EVENTS",
    contract.BEFORE_HOOK_TAG: "USER_HOOK",
    contract.AFTER_HOOK_TAG: "USER_HOOK",
    contract.FREEZE_SLO_TAG: "FREEZE_SLO",
    contract.FREEZE_BELOW_TAG: "FREEZE_BELOW",
}


@dataclass(frozen=True)
class Freeze:
    """A release is refused while less than the share `below` of the budget is left. `slo` and `topic` are ARNs."""

    slo: str
    below: float
    topic: str = ""


@dataclass(frozen=True)
class Checks:
    """A setting counts only if the alias's policy names the hook that acts on it."""

    calls_new_version: bool
    """Whether the new version is called before it gets traffic, by the import check or a smoke event."""
    has_smoke_events: bool
    user_hooks: tuple[Moment, ...]
    """When a function of the user's is called, by our hook or by CodeDeploy itself."""
    freeze: Freeze | None


def checks(release: AliasRelease) -> Checks:
    """The checks of `release`."""
    settings = {when: _settings(release, when) for when in _HANDLERS}
    before = settings["Before"] or {}
    has_smoke_events = contract.SMOKE_EVENTS_TAG in before
    is_aimed = before.get(contract.VERSION_TAG, Value(None)).symbol.endswith(f":{release.version}")
    slo, below = before.get(contract.FREEZE_SLO_TAG), before.get(contract.FREEZE_BELOW_TAG, Value(None, "its freeze"))
    topic = before.get(contract.FREEZE_TOPIC_TAG, Value(None))
    return Checks(
        calls_new_version=is_aimed and (has_smoke_events or contract.IMPORT_CHECK_TAG in before),
        has_smoke_events=has_smoke_events,
        user_hooks=tuple(
            when
            for when, ours in settings.items()
            if (release.policy[f"{when}AllowTrafficHook"] if ours is None else _USER_HOOK_TAGS[when] in ours)
        ),
        freeze=Freeze(slo.symbol, below.number(), topic.symbol) if slo else None,
    )


def why_all_are_refused(release: AliasRelease) -> str | None:
    """What keeps our hook from learning its checks, if anything does. It then stops every release."""
    for when, handler in _HANDLERS.items():
        hook = release.hook(when)
        if hook is None or hook["Handler"].symbol != handler:
            continue
        if contract.VERSION_TAG not in _tags(release):
            return f"its deployment group lacks the tag {contract.VERSION_TAG}"
        for action in _READS:
            if not role_allows(release.graph, hook["Role"].symbol, action, hook, on=group_arn(release)):
                return f"its hook's role lacks {action}"
    return None


def group_arn(release: AliasRelease) -> str:
    """The ARN of the deployment group, on which a hook reads and reports."""
    group = release.group
    return arn_near(group, "codedeploy", f"deploymentgroup:{group['ApplicationName'].symbol}/{group.name}")


def called_by(release: AliasRelease, when: Moment) -> list[str]:
    """The ARNs of the functions that our hook calls at that moment: the new version, and the user's hook."""
    settings = _settings(release, when) or {}
    tries_version = when == "Before" and settings.keys() & {contract.IMPORT_CHECK_TAG, contract.SMOKE_EVENTS_TAG}
    tags = [contract.VERSION_TAG, _USER_HOOK_TAGS[when]] if tries_version else [_USER_HOOK_TAGS[when]]
    return [settings[tag].symbol for tag in tags if tag in settings]


def _settings(release: AliasRelease, when: Moment) -> dict[str, Value] | None:
    """What our hook is told, by tag. None if the hook at that moment is not ours, or there is none."""
    hook = release.hook(when)
    if hook and hook["Handler"].symbol == _OLD_HANDLER:
        return {tag: value for tag, name in _OLD_VARIABLES.items() if (value := variable(hook, name))}
    return _tags(release) if hook and hook["Handler"].symbol == _HANDLERS[when] else None


def _tags(release: AliasRelease) -> dict[str, Value]:
    return {tag["Key"].symbol: tag["Value"] for tag in release.group["Tags"]}
