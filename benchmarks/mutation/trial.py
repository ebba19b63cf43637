"""What becomes of one mutant."""

from typing import Literal

from benchmarks.mutation.harmless import why_harmless
from benchmarks.mutation.mutants import Mutant, Template
from benchmarks.mutation.refusals import is_refused
from safe_deploy.drill.pool import Memory
from safe_deploy.drill.scene import Settings
from safe_deploy.drill.verdicts import drill
from safe_deploy.review.findings import fails
from safe_deploy.review.templates import review_templates
from safe_deploy.template.load import load

Catcher = Literal["review", "drill"]
Fate = Catcher | Literal["harmless", "refused", "missed"]

_MEMORY: Memory = {}


def fate(sound: Template, mutant: Mutant) -> Fate:
    """The harmless ones are set aside first, so that catching one earns nothing."""
    if why_harmless(mutant):
        return "harmless"
    broken = mutant.applied_to(sound)
    return catcher(broken) or ("refused" if is_refused(sound, broken) else "missed")


def catcher(template: Template) -> Catcher | None:
    """The first command that exits with 1, given no options."""
    graph = load(template)
    if fails(review_templates(graph)):
        return "review"
    return "drill" if drill(graph, None, Settings(), memory=_MEMORY).fails else None
