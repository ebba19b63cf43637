"""Print the tables of docs/benchmarks.md."""

from benchmarks import wrapper

print(*wrapper.report(), sep="\n")
