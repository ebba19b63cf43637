"""The picture in docs/benchmarks.md."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.rules import BUG, GOOD, OUTAGE, RATES, RETURNS_500


def draw(figures: dict[str, dict[str, list[float]]], path: Path) -> None:
    """Two cases that should not roll back, and two that should."""
    figure = Figure(figsize=(11, 3.1), layout="constrained")
    for axes, case in zip(figure.subplots(1, 4, sharey=True), (GOOD, OUTAGE, BUG, RETURNS_500), strict=True):
        for (rule, row), marker in zip(figures[case.name].items(), "osx^", strict=True):
            ours = rule == "Ours"
            axes.semilogx(
                RATES, row, marker=marker, label=rule, linewidth=2.8 if ours else 1.2, markersize=5, zorder=2 + ours
            )
        axes.set_title(f"{case.name}\n({'lower' if case in (GOOD, OUTAGE) else 'higher'} is better)", fontsize=10)
        axes.set_xlabel("requests a second")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("rolled back, % (simulated)")
    figure.axes[-1].legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)
