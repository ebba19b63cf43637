"""A permission that a resource needs in order to do its job."""

from typing import Literal, NamedTuple

from safe_deploy.template.access import Question

Kind = Literal["trigger", "source", "destination", "release", "trust", "runtime", "probe", "explained"]
"""An "explained" need is one for which the review has a rule that says more."""


class Need(NamedTuple):
    """`outcome` is what happens without it, as the start of a sentence. `question` tells why it is not met."""

    kind: Kind
    outcome: str
    question: Question
