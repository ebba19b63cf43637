import os
from unittest import mock

import pytest
from hypothesis import settings

# Before aws_cdk starts Node. CDK's validator costs seconds a process, so only test_compliance.py turns it on.
os.environ.update(
    CDK_VALIDATION="false",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    CDK_DISABLE_CLI_TELEMETRY="true",
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
    os.environ.pop(name, None)

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def stack():
    from support import new_stack

    return new_stack()


@pytest.fixture(scope="module")
def lab():
    """The emulator and the providers. They take over the environment while they run."""
    from chaos.lab import open_lab

    with mock.patch.dict(os.environ), open_lab() as opened:
        yield opened
