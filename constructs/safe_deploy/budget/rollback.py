"""The rules that stop a release. docs/rules.md explains them."""

from dataclasses import dataclass

from safe_deploy.budget.metric_math import Queries, Rule, Series, literal, surprise, whole_minutes
from safe_deploy.budget.objective import FAST, Objective
from safe_deploy.budget.rollout import Rollout
from safe_deploy.budget.sources import Alias, undeleted

_TOLERANCE = 1.25  # how much worse than the old version a new one may be


@dataclass(frozen=True)
class Judge:
    """Writes the rules for one version of one function. Each method returns rules by a short name."""

    function_name: str
    version: str
    objective: Objective
    rollout: Rollout
    timeout_seconds: float

    @property
    def _alias(self) -> Alias:
        return Alias(self.function_name)

    @property
    def _new(self) -> Alias:
        return Alias(self.function_name, self.version)

    def crashes(self) -> dict[str, Rule]:
        """Exceptions and timeouts, as Lambda counts them."""
        counts = [side.lambda_metric(name) for side in (self._new, self._alias) for name in ("Errors", "Invocations")]
        return self._two_windows("Crashes", self._against_old(self.objective, *counts), fast=5, whole=3.5)

    def failures(self) -> dict[str, Rule]:
        """Failures that the handler returns, as the wrapper counts them."""
        counts = [side.wrapper_metric(name) for side in (self._new, self._alias) for name in ("Failures", "Requests")]
        return self._two_windows("Failures", self._against_old(self.objective, *counts), fast=5, whole=3.5)

    def slow_calls(self, objective: Objective) -> dict[str, Rule]:
        """Slow calls, as the wrapper counts them. Two minutes running, to let cold starts pass."""
        counts = [side.wrapper_metric(name) for side in (self._new, self._alias) for name in ("Slow", "Requests")]
        return {"Latency": Rule(self._against_old(objective, *counts), 60, 1.5, periods=2)}

    def slow_durations(self, threshold_ms: float) -> dict[str, Rule]:
        """Latency without the wrapper. Lambda's `Duration` has percentiles but no count above a threshold."""
        queries: Queries = {
            "tail": self._new.lambda_metric("Duration", "p90"),
            "tc": self._new.lambda_metric("Duration"),
            "nc": self._new.lambda_metric("Invocations"),
            "ta": self._alias.lambda_metric("Duration"),
            "na": self._alias.lambda_metric("Invocations"),
            "value": f"IF(nc >= 3 AND tail > {literal(threshold_ms)}, tc / nc, 0) / ((ta - tc) / (na - nc))",
        }
        return {"Latency": Rule(queries, 60, 2, periods=3)}

    def front_door(self, counts: Queries) -> dict[str, Rule]:
        """Failures counted in front of the function, where versions cannot be told apart."""
        queries = {**counts, "nc": self._new.lambda_metric("Invocations")}
        return self._against_before(queries, failed="bad", could_explain="nc")

    def queue_door(self, queue_name: str, batch_size: int, batch_window_seconds: float) -> dict[str, Rule]:
        """Deliveries that were not deleted, less those that may still be waiting for a batch or running."""
        queries = {
            **undeleted(queue_name),
            "nc": self._new.lambda_metric("Invocations"),
            "na": self._alias.lambda_metric("Invocations"),
            "running": Series("AWS/Lambda", "ConcurrentExecutions", {"FunctionName": self.function_name}, "Maximum"),
            "batch": f"IF(total < {batch_size} * na, total / (na + 0.000001), {batch_size})",
            "lost": f"bad - batch * (running + 1) - total * {literal(batch_window_seconds)} / PERIOD(total)",
        }
        return self._against_before(queries, failed="lost", could_explain="batch * nc")

    def _against_old(self, objective: Objective, fc: Series, nc: Series, fa: Series, na: Series) -> Queries:
        """Score the new version's `fc` failures in `nc` requests against the old version, or the objective if laxer."""
        odds = (100 - self.rollout.percent) / self.rollout.percent
        # Once the new version has well over its first share, it is held only to the rate that would page.
        paging, budget = literal(objective.error_ratio(FAST)), literal(objective.budget)
        rate = f"IF(nc > 10 + no / {literal(odds / 1.5)}, {paging}, {budget})"
        # A window reaches back before the deploy and dilutes the old version's rate, hence the floor of 1 / odds.
        share = f"IF({literal(odds)} * nc > no, nc / (ABS(no) + 1), 1 / {literal(odds)})"
        return {
            "fc": fc,
            "nc": nc,
            "fa": fa,
            "na": na,
            "no": "na - nc",
            "slo": f"nc * {rate}",
            "old": f"{_TOLERANCE} * (fa - fc) * {share}",
            "expected": "IF(old > slo, old, slo) + 0.000001",
            "value": f"IF(fc > expected, {surprise('fc', 'expected')}, 0)",
        }

    def _against_before(self, counts: Queries, failed: str, could_explain: str) -> dict[str, Rule]:
        """Score `failed` against the previous window's ratio, while the new version could explain the excess."""
        blamed = f"{failed} > expected AND {failed} - expected < 1.2 * {could_explain}"
        queries = {
            **counts,
            "slo": f"{literal(self.objective.budget)} * total",
            "old": f"{_TOLERANCE} * (bad - DIFF(FILL(bad, 0))) * total / (total - DIFF(FILL(total, 0)) + 1)",
            "expected": "IF(old > slo, old, slo) + 0.000001",
            # Dividing by the total drops a window whose counts are late, instead of reading it as healthy.
            "value": f"IF({blamed}, {surprise(failed, 'expected')}) * total / total",
        }
        return self._two_windows("", queries, fast=6, whole=6)

    def _two_windows(self, name: str, queries: Queries, fast: float, whole: float) -> dict[str, Rule]:
        """A short window for gross faults, and the whole rollout for subtle ones.

        A call is stamped with its start but reported at its end, so the short window must outlast a hung call.
        """
        return {
            f"{name}Fast": Rule(queries, whole_minutes(self.timeout_seconds + 90), fast),
            f"{name}Whole": Rule(queries, self.rollout.minutes * 60, whole),
        }
