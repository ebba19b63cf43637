"""The widget that holds a service's rows."""

from collections.abc import Callable, Mapping
from typing import Any

import jsii
from aws_cdk import aws_cloudwatch as cloudwatch

from safe_deploy.infra.base.adapters import REGION
from safe_deploy.model.dashboard import WIDTH, Row, widgets


@jsii.implements(cloudwatch.IWidget)
class Rows:
    """Writes the rows as plain JSON at synth. CDK's graph classes would cost a call to Node for every metric."""

    def __init__(self, rows: Callable[[], list[Row]]) -> None:
        self._rows = rows
        self._top: float = 0

    @property
    def width(self) -> float:
        return WIDTH

    @property
    def height(self) -> float:
        return sum(row.height for row in self._rows())

    @property
    def warnings(self) -> list[str] | None:
        return None

    @property
    def warnings_v2(self) -> Mapping[str, str] | None:
        return None

    def position(self, x: float, y: float) -> None:
        self._top = y

    def to_json(self) -> list[Any]:
        return list(widgets(self._rows(), self._top, REGION))
