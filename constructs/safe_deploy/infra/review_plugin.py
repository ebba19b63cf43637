"""The review, as a CDK validation plugin."""

from importlib.metadata import version
from pathlib import Path

import aws_cdk as cdk
import jsii

from safe_deploy.review.findings import fails
from safe_deploy.review.templates import review_templates
from safe_deploy.template.load import load


@jsii.implements(cdk.IPolicyValidationPlugin)
class Review:
    """Reviews the templates at every synth: `Validations.of(app).add_plugins(Review())`.

    An error stops the synth, and a warning is shown. Notes are left to `safe-deploy review`.
    """

    @property
    def name(self) -> str:
        """The prefix of its rules, when they are acknowledged."""
        return "SafeDeploy"

    @property
    def version(self) -> str | None:
        """The library's version."""
        return version("cdk-safe-deploy")

    @property
    def rule_ids(self) -> list[str] | None:
        """None: the CDK wants them only for its analytics."""
        return None

    def validate(self, context: cdk.IPolicyValidationContext) -> cdk.PolicyValidationPluginReport:
        """Called by the CDK. It reads the whole app, to follow references, and reports on its own stages."""
        app = context.app_construct
        folders = {Path(path).resolve().parent for path in context.template_paths}
        findings = review_templates(load(app.outdir)) if isinstance(app, cdk.Stage) else []
        shown = [
            each
            for each in findings
            if each.severity != "note" and not each.acknowledged and Path(each.file).resolve().parent in folders
        ]
        violations = [
            cdk.PolicyViolation(
                rule_name=each.rule,
                description=each.message,
                fix=each.fix,
                severity=each.severity,
                violating_resources=[
                    cdk.PolicyViolatingResource(
                        resource_logical_id=each.resource,
                        construct_path=each.construct_path,
                        template_path=each.file,
                        locations=[],
                    )
                ],
            )
            for each in shown
        ]
        return cdk.PolicyValidationPluginReport(success=not fails(shown), violations=violations)
