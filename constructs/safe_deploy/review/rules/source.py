"""The rules of the section "Python source"."""

from safe_deploy.review.rules.rule import ReviewRule

_SECTION = "Python source"

CALL_WITHOUT_TIMEOUT = ReviewRule(
    "call-without-timeout",
    _SECTION,
    "error",
    reason="requests, its sessions, urllib or urllib3 have no timeout, or httpx has `timeout=None`, so a hung "
    "dependency holds the function. boto3's 60 s is a warning.",
    fix="Pass a timeout well inside the function's own.",
    other_severity="warning",
)
STACKED_RETRIES = ReviewRule(
    "stacked-retries",
    _SECTION,
    "warning",
    reason="A retry decorator or loop is around another, or around a client that retries by itself, so their attempts "
    "multiply.",
    fix="Retry in one layer. For boto3, set retries={'total_max_attempts': 1}.",
)
RETRIED_WRITE_WITHOUT_KEY = ReviewRule(
    "retried-write-without-key",
    _SECTION,
    "warning",
    reason="A POST, PATCH or AWS send is retried with no idempotency key, so it can happen twice.",
    fix="Send a key that is the same on every attempt, or do not retry the write.",
)
BATCH_RESULT_IGNORED = ReviewRule(
    "batch-result-ignored",
    _SECTION,
    "error",
    reason="The failed entries of a batch call are never read, so they are lost.",
    fix="Check the response for failed entries, and send those again or raise.",
)
BATCH_RESPONSE_DROPPED = ReviewRule(
    "batch-response-dropped",
    _SECTION,
    "error",
    reason="A handler calls `process_batch` and does not return its response, so failed records can be deleted.",
    fix="Write return process_batch(...).",
)
MAX_ATTEMPTS_OFF_BY_ONE = ReviewRule(
    "max-attempts-off-by-one",
    _SECTION,
    "note",
    reason="botocore's `max_attempts` leaves out the first call, so there is one more than it says.",
    fix="Use total_max_attempts, which counts the first.",
)
