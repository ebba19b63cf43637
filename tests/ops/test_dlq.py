"""`safe-deploy dlq`, on the emulator; and under a stubber where the emulator has no such call."""

import json
from types import SimpleNamespace

import pytest

from safe_deploy.ops.dead_letters import DeadLetterQueue, Reader, error_of, scratch_database
from safe_deploy.ops.exports import Edits
from safe_deploy.ops.replay import Replay
from safe_deploy.ops.session import OpsError

REDRIVE = {"deadLetterTargetArn": {"Fn::GetAtt": ["Dead", "Arn"]}, "maxReceiveCount": 3}
QUEUES = {
    "Dead": {"Type": "AWS::SQS::Queue"},
    "Jobs": {"Type": "AWS::SQS::Queue", "Properties": {"RedrivePolicy": REDRIVE}},
}


@pytest.fixture
def dead(lab):
    """A stack whose dead letters are a, b, and c with a terminal's escape code."""
    name, ids = lab.stack(QUEUES)
    for body, error in [("a", "KeyError"), ("b", "KeyError"), ("c\x9b2J\u202e", "Timeout")]:
        attributes = {"SafeDeploy.Error": error, "kind": "order"}
        lab.sqs.send_message(
            QueueUrl=ids["Dead"],
            MessageBody=body,
            MessageAttributes={key: {"DataType": "String", "StringValue": value} for key, value in attributes.items()},
        )
    return SimpleNamespace(
        stack=name, jobs=ids["Jobs"], depths=lambda: (lab.depth(ids["Dead"]), lab.depth(ids["Jobs"]))
    )


def test_looking_deletes_nothing_and_cannot_drive_the_terminal(command, dead):
    code, said = command("dlq", "peek", dead.stack)
    assert (code, "2  KeyError" in said, "1  Timeout" in said) == (1, True, True)
    assert not set(said) & {"\x9b", "\u202e"}
    assert command("dlq", "list", dead.stack, "--format", "json")[1]["queues"][0]["messages"] == 3


def test_nothing_is_replayed_unless_it_is_confirmed(command, dead):
    assert command("dlq", "replay", dead.stack, "--dry-run")[0] == 0
    code, said = command("dlq", "replay", dead.stack)
    assert (code, "Pass --yes" in said, dead.depths()) == (2, True, (3, 0))


def test_a_filter_replays_its_matches_with_their_attributes(command, dead, lab):
    assert command("dlq", "replay", dead.stack, "jobs", "--match", "Timeout", "--yes")[0] == 0
    assert dead.depths() == (2, 1)
    (message,) = lab.sqs.receive_message(QueueUrl=dead.jobs, MessageAttributeNames=["All"])["Messages"]
    assert list(message["MessageAttributes"]) == ["kind"]


def test_an_interrupted_replay_loses_nothing_and_a_rerun_finishes(command, dead, monkeypatch):
    send, calls = Replay._send, []

    def interrupted(self, records):
        calls.append(records)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return send(self, records)

    monkeypatch.setattr(Replay, "_send", interrupted)
    command("dlq", "replay", dead.stack, "--match", "", "--rate", "2", "--yes")
    assert dead.depths() == (1, 2)
    command("dlq", "replay", dead.stack, "--yes")
    assert dead.depths() == (0, 3)


@pytest.mark.parametrize(
    ("words", "says"),
    [(["list", "Nope"], "no stack 'Nope'"), (["list", " "], "is empty"), (["peek", None, "mail"], "Choose from: Dead")],
)
def test_a_wrong_name_is_one_line(command, dead, words, says):
    code, said = command("dlq", *(word or dead.stack for word in words))
    assert (code, says in said, said.count("\n")) == (2, True, 1)


LINE = '{"format": 1, "id": "1", "body": "é"}'


@pytest.mark.parametrize("saved", [LINE, f"\ufeff{LINE}\r\n\r\n"], ids=["plain", "BOM and CRLF"])
def test_an_export_opens_as_editors_save_it(tmp_path, saved):
    (tmp_path / "a").write_bytes(saved.encode())
    with scratch_database() as database:
        assert Edits(tmp_path / "a", database).apply({"messageId": "1", "body": "x"})["body"] == "é"


@pytest.mark.parametrize(
    ("saved", "says"),
    [
        (f"{LINE}\n{LINE}", "line 2 repeats"),
        ('{"id": 1, "body": {}}', "must be a string"),
        ("{\n", "line 1"),
        ("", "is empty"),
    ],
)
def test_a_broken_export_is_refused_with_its_line(tmp_path, saved, says):
    (tmp_path / "a").write_text(saved)
    with scratch_database() as database, pytest.raises(OpsError, match=says):
        Edits(tmp_path / "a", database)


def queue(name):
    return SimpleNamespace(arn=lambda: f"arn:{name}", ref=lambda: name)


@pytest.mark.parametrize("was_running", [False, True])
def test_everything_goes_by_sqss_move_task_and_one_under_way_is_followed(aws, was_running):
    def listed(status, moved):
        task = {"Status": status, "ApproximateNumberOfMessagesMoved": moved}
        aws.expect("sqs", "list_message_move_tasks", {"Results": [task]}, SourceArn="arn:dead")

    listed("RUNNING" if was_running else "COMPLETED", 1)
    if not was_running:
        params = {"SourceArn": "arn:dead", "DestinationArn": "arn:jobs", "MaxNumberOfMessagesPerSecond": 7}
        aws.expect("sqs", "start_message_move_task", {}, **params)
    listed("RUNNING", 4)
    listed("COMPLETED", 9)
    progress = []
    replay = Replay(aws, DeadLetterQueue(queue("dead"), (queue("jobs"),)), 7, progress.append, sleep=lambda _: None)
    assert (replay.everything(), progress) == (9, [4, 5])


def test_a_failed_event_is_called_again_before_it_is_deleted(aws):
    failed = {"errorType": "KeyError", "errorMessage": "'a'"}
    body = json.dumps({"requestContext": {}, "requestPayload": {"n": 1}, "responsePayload": failed})
    aws.expect("sqs", "receive_message", {"Messages": [{"MessageId": "1", "ReceiptHandle": "r", "Body": body}]})
    aws.expect("lambda", "invoke", {}, FunctionName="mail:live", InvocationType="Event", Payload='{"n": 1}')
    aws.expect("sqs", "delete_message_batch", {"Successful": [], "Failed": []})
    for _ in range(2):
        aws.expect("sqs", "receive_message", {})
    assert Replay(aws, DeadLetterQueue(queue("failures"), function="mail:live"), 500, print).everything() == 1
    assert error_of({"body": body, "messageAttributes": {}}) == "KeyError: 'a'"


def test_a_partial_replay_says_what_it_could_not_reach(command, dead, monkeypatch):
    batches = Reader.batches
    monkeypatch.setattr(Reader, "batches", lambda self: [next(batches(self))[:1]])  # as a blocked FIFO group does
    code, said = command("dlq", "replay", dead.stack, "--match", "Timeout", "--yes")
    assert (code, "About 2 could not be looked at" in said) == (1, True)
