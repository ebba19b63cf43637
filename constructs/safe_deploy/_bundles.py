"""Lambda code copied from installed packages: no Docker, no network, the same hash everywhere."""

import shutil
from functools import cache
from importlib.util import find_spec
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
    files = {
        str(Path(folder, PACKAGE, f"{name}.py")): (_installed(PACKAGE) / f"{name}.py").read_text("utf-8")
        for name in modules
    }
    files |= extra or {}
    root = _workshop(scope) / digest(repr(files), 16)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return lambda_.Code.from_asset(str(root), exclude=["__pycache__"])


def layer_of(scope: Construct, packages: tuple[str, ...]) -> lambda_.Code:
    """A layer of whole packages, which must be pure Python."""
    return lambda_.Code.from_asset(
        str(_copied(_workshop(scope) / digest(repr(packages), 16), packages)), exclude=["__pycache__"]
    )


@cache
def _copied(root: Path, packages: tuple[str, ...]) -> Path:
    if root.exists():
        shutil.rmtree(root)  # an earlier synth may have had other versions
    (root / "python").mkdir(parents=True)
    for source in map(_installed, packages):
        if source.is_dir():
            shutil.copytree(
                source, root / "python" / source.name, ignore=shutil.ignore_patterns("__pycache__", "*.pyi")
            )
        else:
            shutil.copyfile(source, root / "python" / source.name)
    return root


def _workshop(scope: Construct) -> Path:
    # Beside the assets, because with staging off they are read from here after the app has exited.
    return Path(stage_of(stack_of(scope)).asset_outdir, "safe-deploy")


def _installed(name: str) -> Path:
    """The folder of a package, or the file of a lone module."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{name} is not installed. Install cdk-safe-deploy with its dependencies.")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
