import pytest
from aws_cdk import aws_ec2 as ec2, aws_ecs as ecs, aws_elasticloadbalancingv2 as elb

from safe_deploy import OptionError, Rollout
from support import CERTIFICATE, NODE, function, new_stack, props, resources, service

IMAGE = ecs.ContainerImage.from_registry("example/web")


def test_fargate_takes_your_own_cluster_and_listener(stack):
    vpc = ec2.Vpc(stack, "Vpc")
    listener = elb.ApplicationLoadBalancer(stack, "Mine", vpc=vpc).add_listener(
        "Https",
        port=443,
        certificates=[elb.ListenerCertificate.from_arn(CERTIFICATE)],
        default_action=elb.ListenerAction.fixed_response(404),
    )
    own = {"cluster": ecs.Cluster(stack, "Own", vpc=vpc), "listener": listener, "priority": 5}
    service(stack).add_fargate("Web", image=IMAGE, conditions=[elb.ListenerCondition.path_patterns(["/a"])], **own)
    assert [len(resources(stack, kind)) for kind in ("ECS::Cluster", "ElasticLoadBalancingV2::LoadBalancer")] == [1, 1]
    settings = props(stack, "ECS::Service")["DeploymentConfiguration"]
    assert settings["CanaryConfiguration"] == {"CanaryPercent": 10, "CanaryBakeTimeInMinutes": 10}
    assert settings["DeploymentCircuitBreaker"] == {"Enable": True, "Rollback": True}


@pytest.mark.parametrize(
    ("add", "says"),
    [
        (lambda shop: shop.add_fargate("Web", image=IMAGE), "pass a vpc"),
        (lambda shop: shop.add_fargate("Web", image=IMAGE, vpc=ec2.Vpc(shop, "Vpc")), "for HTTPS"),
        (lambda shop: shop.add_fargate("Web", image=IMAGE, rollout=Rollout.linear()), "Rollout.canary"),
        (lambda shop: shop.add_flags("Flags", flags={"sale": "yes"}), "sale"),
        (lambda shop: shop.add_function("Mail", function=function(shop), probe_events=[{}]), "flatter"),
        (lambda shop: shop.add_api("Api", function=function(shop), probe_events=[{}], objective=95), "5% bug"),
        (lambda shop: shop.add_api("Api", function=function(shop), probe_path="health"), "plain path"),
        (
            lambda shop: shop.add_limits("L", account_concurrency=110).watch(
                function(shop, reserved_concurrent_executions=20)
            ),
            "keeps 100 back",
        ),
    ],
)
def test_a_bad_option_is_refused(stack, add, says):
    with pytest.raises(OptionError, match=says):
        add(service(stack))


@pytest.mark.parametrize("emergency", [False, True])
def test_the_override_passes_a_freeze_and_opens_a_ticket(emergency):
    stack = new_stack(context={"safe-deploy:emergency": "all"} if emergency else {})
    api = service(stack).add_api("Api", function=function(stack, runtime=NODE))
    api.release.freeze(api.availability_slo)
    assert ("FREEZE_SLO" in str(resources(stack, "Lambda::Function"))) != emergency
    assert ("EMERGENCY" in str(props(stack, "CodeDeploy::DeploymentGroup")["TriggerConfigurations"])) == emergency
