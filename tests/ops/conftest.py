import json

import pytest
from botocore.stub import Stubber

from safe_deploy import cli
from safe_deploy.ops.session import Session


@pytest.fixture
def command(capsys):
    """Runs safe-deploy, and gives its exit code and what it printed: parsed, if JSON was asked for."""

    def run(*words):
        code = cli.main([str(word) for word in words])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "json" in words and out else out + err

    return run


@pytest.fixture
def aws():
    """A session. `aws.expect(service, operation, reply, **params)` scripts a call, checked against AWS's model."""
    session, stubs = Session(region="us-east-1"), {}

    def expect(service, operation, reply, **params):
        if service not in stubs:
            stubs[service] = Stubber(session.client(service))
            stubs[service].activate()
        if isinstance(reply, str):
            stubs[service].add_client_error(operation, reply, "no")
        else:
            stubs[service].add_response(operation, reply, params or None)

    session.expect = expect
    yield session
    for stub in stubs.values():
        stub.assert_no_pending_responses()
