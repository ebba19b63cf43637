"""Sound apps that differ from the examples pass the drill."""

import aws_cdk as cdk
import pytest
from aws_cdk import aws_cloudwatch as cloudwatch, aws_sqs as sqs

from safe_deploy import Sli
from safe_deploy.cli import main
from support import function, service


@pytest.fixture
def stack(tmp_path):
    return cdk.Stack(cdk.App(outdir=str(tmp_path), context={"aws:cdk:enable-path-metadata": True}), "Media")


def drilled(stack):
    return main(["drill", stack.node.scope.synth().directory, "--runs", "20", "--processes", "1"])


def test_flags_may_watch_an_slo_on_the_teams_own_metrics_beside_another(stack):
    total, bad = (cloudwatch.Metric(namespace="Media", metric_name=name, statistic="Sum") for name in ("All", "Bad"))
    media = service(stack)
    media.add_api("Api", function=function(stack))
    media.add_slo("Own", sli=Sli.from_metrics(total=total, bad=bad))
    media.add_flags("Flags", flags={"sale": True})
    assert drilled(stack) == 0


@pytest.mark.parametrize(("is_acknowledged", "code"), [(False, 1), (True, 0)])
def test_an_imported_queue_is_acknowledged_on_its_work_queue(stack, is_acknowledged, code):
    main_queue, dead = (
        sqs.Queue.from_queue_arn(stack, name, f"arn:aws:sqs:us-east-1:111111111111:{name}") for name in "AB"
    )
    made = service(stack).add_queue("Jobs", worker=function(stack), queue=main_queue, dead_letter_queue=dead)
    if is_acknowledged:
        cdk.Validations.of(made).acknowledge(cdk.Acknowledgment(id="SafeDeploy::unchecked", reason="Ops owns it."))
    assert drilled(stack) == code
