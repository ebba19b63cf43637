"""Lambda code copied from the installed runtime package: no Docker, no network, the same hash everywhere."""

from importlib import resources
from pathlib import Path

from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from safe_deploy._cdk import stack_of, stage_of
from safe_deploy._names import digest

PACKAGE = "safe_deploy_runtime"


def bundle(
    scope: Construct, modules: list[str], *, folder: str = "", extra: dict[str, str] | None = None
) -> lambda_.Code:
    """The runtime's `modules` under `folder`, plus `extra` files by their path."""
    package = resources.files(PACKAGE)
    files = {str(Path(folder, PACKAGE, f"{name}.py")): (package / f"{name}.py").read_text("utf-8") for name in modules}
    files |= extra or {}
    # Beside the assets, because with staging off they are read from here after the app has exited.
    root = Path(stage_of(stack_of(scope)).asset_outdir, "safe-deploy", digest(repr(files), 16))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return lambda_.Code.from_asset(str(root), exclude=["__pycache__"])
