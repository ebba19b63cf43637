"""A development stage has nothing to prove, and hides nothing that has."""

import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_certificatemanager as acm, aws_ec2 as ec2, aws_ecs as ecs, aws_sqs as sqs

from safe_deploy import Service
from safe_deploy.cli import main
from safe_deploy.model.options import OptionError
from safe_deploy.testing import Drill, Release
from support import CERTIFICATE, function, new_stack, props, service, template


def add_development(stack):
    dev = Service(stack, "Dev", production=False)
    dev.add_api("Api", function=function(stack, "DevApi"))
    dev.add_queue("Jobs", worker=function(stack, "DevWorker"))
    dev.add_queue("Adopted", worker=function(stack, "DevOther"), queue=sqs.Queue(stack, "Own"))
    dev.add_flags("Flags", flags={"new_cart": True})
    dev.add_fargate(
        "Web",
        vpc=ec2.Vpc(stack, "Vpc"),
        image=ecs.ContainerImage.from_registry("example/web"),
        certificate=acm.Certificate.from_certificate_arn(stack, "Certificate", CERTIFICATE),
    )


@pytest.fixture(scope="module")
def development():
    add_development(stack := new_stack())
    return template(stack)


def test_every_format_says_what_it_is_and_none_says_ok(development, tmp_path, capsys):
    file, page = tmp_path / "Shop.json", tmp_path / "drill.html"
    file.write_text(json.dumps(development))
    assert main(["drill", str(file), "--html", str(page)]) == 0
    for said in (capsys.readouterr().out, page.read_text().partition("</style>")[2]):
        assert "This is a development stage" in said
        assert "nothing to prove: " in said
        assert not any(claim in said for claim in (" ok", "passed", "No protection is blind"))
    assert main(["drill", str(file), "--format", "json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["targets"], summary["not_modelled"]) == ([], [])
    assert {each["stack"] for each in summary["development"]} == {"Shop"}


def test_it_passes_in_a_test_but_takes_no_incident(development):
    Drill(development).assert_protected()
    with pytest.raises(OptionError, match="A development stage has nothing to prove"):
        Drill(development).run(Release(1))


@pytest.mark.parametrize("home", ["Prod", "Trial"], ids=["same stack", "another stack"])
def test_production_beside_it_is_drilled(home, tmp_path, capsys):
    app = cdk.App(outdir=str(tmp_path))
    prod = cdk.Stack(app, "Prod")
    service(prod).add_queue("Jobs", worker=function(prod))
    add_development(prod if home == "Prod" else cdk.Stack(app, home))
    app.synth()
    assert main(["drill", app.outdir, "--runs", "10", "--format", "json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert [each["name"] for each in summary["targets"]] == ["Prod/Shop/Jobs/Release", "Prod/Shop/Jobs"]
    assert {each["stack"] for each in summary["development"]} == {home}
    main(["drill", app.outdir, "--runs", "10"])
    assert capsys.readouterr().out.endswith("The development stage was not drilled.\n")


def test_it_does_not_excuse_a_blind_release_beside_it(stack):
    service(stack).add_queue("Jobs", worker=function(stack))
    add_development(stack)
    edited = template(stack)
    props(edited, "CodeDeploy::DeploymentGroup")["AlarmConfiguration"]["Enabled"] = False
    with pytest.raises(AssertionError, match="BLIND"):
        Drill(edited, runs=10).assert_protected()
