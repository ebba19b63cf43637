"""Lambda code copied from installed packages: no Docker, no network, the same hash everywhere."""

import re
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from safe_deploy.infra.base.adapters import stack_of, stage_of
from safe_deploy.infra.base.names import digest

PACKAGE = "safe_deploy_runtime"

# Lambda's Python runtimes bring the kit's other libraries: boto3, and with it urllib3 and jmespath.
_LIBRARY_IMPORT = re.compile(rb"^([ \t]*from )(aws_lambda_powertools|typing_extensions)\b", re.MULTILINE)


def bundle(
    scope: Construct, modules: list[str], *, folder: str = "", extra: dict[str, str] | None = None
) -> lambda_.Code:
    """The runtime's `modules` and its contract under `folder`, plus `extra` files by their path."""
    files = {
        str(Path(folder, PACKAGE, f"{name}.py")): (_installed(PACKAGE) / f"{name}.py").read_text("utf-8")
        for name in ("__init__", "contract", *modules)
    }
    files |= extra or {}
    root = _workshop(scope) / digest(repr(files), 16)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return lambda_.Code.from_asset(str(root), exclude=["__pycache__"])


def kit_layer(scope: Construct) -> lambda_.Code:
    """The whole runtime, as one package.

    Lambda merges layers file by file, and puts the function's own code ahead of them. So the libraries that the kit
    needs live inside its package, where they can neither replace the user's copies nor be replaced by them.
    """
    return lambda_.Code.from_asset(str(write_kit(_workshop(scope) / "kit")), exclude=["__pycache__"])


@cache
def write_kit(root: Path) -> Path:
    """Write the layer's files to the folder `root`, and return that."""
    if root.exists():
        shutil.rmtree(root)  # an earlier synth may have had other versions
    for name, source in _kit_files().items():
        file = root / "python" / PACKAGE / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(source)
    return root


@cache
def _kit_files() -> dict[str, bytes]:
    runtime, powertools = _installed(PACKAGE), _installed("aws_lambda_powertools")
    paths = {file.name: file for file in runtime.glob("*.py")}
    paths["_vendor/typing_extensions.py"] = _installed("typing_extensions")
    for file in powertools.rglob("*.py"):
        paths[f"_vendor/{file.relative_to(powertools.parent).as_posix()}"] = file
    inside = rf"\1{PACKAGE}._vendor.\2".encode()
    files = {name: _LIBRARY_IMPORT.sub(inside, file.read_bytes()) for name, file in paths.items()}
    # Powertools' own __init__ loads all of it, and changes the user agent of every boto3 client in the process.
    return files | {"_vendor/__init__.py": b"", "_vendor/aws_lambda_powertools/__init__.py": b""}


def _workshop(scope: Construct) -> Path:
    # Beside the assets, because with staging off they are read from here after the app has exited.
    return Path(stage_of(stack_of(scope)).asset_outdir, "safe-deploy")


def _installed(name: str) -> Path:
    """The folder of a package, or the file of a lone module."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{name} is not installed. Install cdk-safe-deploy with its dependencies.")
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
