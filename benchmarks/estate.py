"""An app of four stages with 13 functions in each: `python -m benchmarks.estate FOLDER` synthesizes it."""

import sys

import aws_cdk as cdk

import safe_deploy as sd
from stacks.checkout import CODE, RUNBOOK

# Each stage has its own traffic, and each function its own timeout or objective, as in a real estate.
_STAGES = {"Test": 60, "Staging": 60, "Europe": 600, "America": 600}
_APIS = ((3, 99.9), (5, 99.9), (10, 99.9), (10, 99.9), (10, 99.5), (20, 99.9))
_WORKER_TIMEOUTS = (10, 30, 30, 60)
_FUNCTION_TIMEOUTS = (10, 10, 60)


def add_stage(app: cdk.App, name: str, rpm: int) -> None:
    """Six APIs, four queues and three functions that are called directly, with their pager in another stack."""
    stage = cdk.Stage(app, name)
    pager = sd.Pager(cdk.Stack(stage, "Shared"), "Pager", emails=["oncall@example.com"])
    stack = cdk.Stack(stage, "Shop")
    service = sd.Service(stack, "Shop", pager=pager, owner="shop", runbook=RUNBOOK, expected_rpm=rpm)

    def function(id: str, seconds: int) -> sd.Function:
        return sd.Function(stack, id, handler="a.b", timeout=cdk.Duration.seconds(seconds), **CODE)

    for n, (seconds, objective) in enumerate(_APIS):
        service.add_api(f"Api{n}", function=function(f"Handler{n}", seconds), objective=objective)
    for n, seconds in enumerate(_WORKER_TIMEOUTS):
        service.add_queue(f"Jobs{n}", worker=function(f"Worker{n}", seconds))
    for n, seconds in enumerate(_FUNCTION_TIMEOUTS):
        service.add_function(f"Task{n}", function=function(f"Callee{n}", seconds))


if __name__ == "__main__":
    app = cdk.App(outdir=sys.argv[1])
    for name, rpm in _STAGES.items():
        add_stage(app, name, rpm)
    app.synth()
