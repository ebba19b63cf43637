import os
import re
import socket
import subprocess
import sys

import pytest

from support import ROOT


def test_the_example_deploys_to_the_emulator_works_and_leaves_nothing_running():
    # A profile that does not exist would fail any client that read it.
    env = os.environ | {"AWS_PROFILE": "the-users-real-account"}
    done = subprocess.run([sys.executable, "-m", "demo"], cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for expected in (
        "AWS::CodeDeploy::DeploymentGroup",
        "202, then fulfilled. Charges: 1. Suggested: bookmark",
        "dead-letter queue",
        "from version 1 to 2",
        "No protection is blind",
    ):
        assert expected in done.stdout
    port = int(re.search(r"127\.0\.0\.1:(\d+)", done.stdout)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
