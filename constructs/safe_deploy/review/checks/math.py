"""Does each list of queries hold together?"""

import re
from collections import Counter
from collections.abc import Iterator

from safe_deploy.review import rules
from safe_deploy.review.context import Context, Faults
from safe_deploy.review.engine import check
from safe_deploy.template.stack import Resource
from safe_deploy.template.values import Value, is_unknown

_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_ID = re.compile(r"(?<![\w.])[a-z]\w*")
_FILLER = re.compile(r", *([A-Z]+) *\)")
_SHORT_PERIODS = (1, 5, 10, 20, 30)
_FREE_TEXT = re.compile(r"(?i)\bSELECT\b|\bSEARCH\b|\bLAMBDA\b")


@check("CloudWatch::Alarm")
def alarm_math(context: Context, alarm: Resource) -> Faults:
    """An alarm watches the one query that returns data. With a band, that is returned too."""
    if queries := alarm["Metrics"]:
        yield from _broken_ids(queries)
        returned = [each["Id"].symbol for each in queries if each["ReturnData"].flag(True)]
        if len(set(returned) - {alarm["ThresholdMetricId"].symbol}) != 1:
            yield rules.MATH_INVALID.fault(f"The deploy will fail: {len(returned)} of its queries return data.")


@check("ApplicationSignals::ServiceLevelObjective")
def slo_math(context: Context, slo: Resource) -> Faults:
    """Each count is one series. An SLO may leave `ReturnData` out."""
    metric = slo["RequestBasedSli"]["RequestBasedSliMetric"]
    monitored = [each for _, each in metric["MonitoredRequestCountMetric"].pairs()]
    for queries in filter(None, [metric["TotalRequestCountMetric"], *monitored]):
        yield from _broken_ids(queries)
        said = [each["ReturnData"].flag() for each in queries if each["ReturnData"].raw is not None]
        if sum(said) > 1 or (len(said) == len(list(queries)) and not any(said)):
            yield rules.MATH_INVALID.fault(f"In {queries.name}, {sum(said)} queries return data.")


def _broken_ids(queries: Value) -> Iterator[rules.Fault]:
    ids = Counter(each["Id"].text() for each in queries)
    for id in (id for id, count in ids.items() if count > 1):
        yield rules.MATH_INVALID.fault(f"The deploy will fail: two of its queries have the id {id}.")
    for query in queries:
        if (period := query["MetricStat"]["Period"].number(60)) % 60 and period not in _SHORT_PERIODS:
            yield rules.MATH_INVALID.fault(f"Its query {query['Id'].symbol} has a period of {period:g} s.")
        expression = query["Expression"].symbol
        if not is_unknown(expression) and not _FREE_TEXT.search(expression):
            for word in sorted(set(_FILLER.findall(expression)) - {"REPEAT", "LINEAR"}):
                yield rules.MATH_INVALID.fault(f"Its query {query['Id'].symbol} fills with {word}, which is no method.")
            for id in sorted(set(_ID.findall(_QUOTED.sub("", expression))) - set(ids)):
                yield rules.MATH_INVALID.fault(f"Its query {query['Id'].symbol} uses {id}, which is no query's id.")
