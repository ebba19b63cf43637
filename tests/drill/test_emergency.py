"""The emergency override is named, and blocks the fix only in a strict drill."""

import json

import aws_cdk as cdk
import pytest

from drill.plain import summary_of
from safe_deploy.cli import main
from stacks.checkout import CheckoutStack
from stacks.storefront import StorefrontStack
from support import CERTIFICATE, resources, template


def in_an_emergency(name):
    app = cdk.App(context={"safe-deploy:emergency": "all"})
    if name == "checkout":
        found = template(CheckoutStack(app, "Checkout", email="a@example.com"))
    else:
        found = template(StorefrontStack(app, "Shop", email="a@example.com", certificate_arn=CERTIFICATE))
    for kind in ("Lambda::Alias", "ECS::Service", "AppConfig::Deployment"):
        for id in resources(found, kind):
            found["Resources"][id].setdefault("Metadata", {}).setdefault("SafeDeploy", {})["Emergency"] = True
    return found


@pytest.mark.parametrize("name", ["checkout", "storefront"])
def test_it_passes_with_one_line_and_fails_only_when_strict(name, tmp_path, capsys):
    (file := tmp_path / "t.json").write_text(json.dumps(in_an_emergency(name)))
    assert main(["drill", str(file), "--runs", "10", "--html", str(tmp_path / "drill.html")]) == 0
    lines = capsys.readouterr().out.splitlines()
    (line,) = [each for each in lines if "safe-deploy:emergency" in each]
    assert "have no canary and were not drilled" in line
    assert line in (tmp_path / "drill.html").read_text()
    assert [each for each in lines if each.startswith(("Release", "BLIND", "Absent", "Unchecked"))] == []
    assert main(["drill", str(file), "--runs", "10", "--strict", "--format", "json"]) == 1
    summary = json.loads(capsys.readouterr().out)
    assert (bool(summary["emergency"]), bool(summary["targets"]), summary["blind"]) == (True, True, [])


def test_it_does_not_excuse_a_release_without_the_mark():
    found = in_an_emergency("checkout")
    del found["Resources"][next(iter(resources(found, "Lambda::Alias")))]["Metadata"]["SafeDeploy"]["Emergency"]
    summary = summary_of(found)
    assert (summary["passed"], bool(summary["emergency"])) == (False, True)
