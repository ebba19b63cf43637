import pytest

from safe_deploy.review.source import review_source

PRELUDE = """import boto3, httpx, requests, socket, stamina, urllib3, urllib.request, backoff
from botocore.config import Config
from tenacity import retry
from urllib.request import urlopen as fetch
ONCE = Config(connect_timeout=1, read_timeout=1, retries={"total_max_attempts": 1})
sqs = boto3.client("sqs", config=ONCE)
"""
RETRYING = 'boto3.client("s3", config=Config(connect_timeout=1, read_timeout=1))'
LOOP = "for attempt in range(3):\n    try:\n        {}\n        break\n    except OSError:\n        pass"

# The rule, code that breaks it, and nearly the same code that does not.
CASES = [
    ("call-without-timeout", "requests.get(url)", "requests.get(url, timeout=2)"),
    ("call-without-timeout", "requests.get(url)  # noqa", "requests.get(url, **options)"),
    (
        "call-without-timeout",
        "def f(s: requests.Session): s.get(url)",
        "s = requests.Session(); s.mount('https://', Patient()); s.get(url)",
    ),
    (
        "retried-write-without-key",
        LOOP.format("requests.post(url, timeout=1, headers={'Idempotency-Key': uuid4()})"),
        "idempotency_key = uuid4()\n" + LOOP.format("requests.post(url, timeout=1, headers=h)"),
    ),
    ("call-without-timeout", "httpx.Client(timeout=None)", "httpx.Client()"),
    (
        "call-without-timeout",
        "with requests.Session() as s: s.get(url)",
        "with requests.Session() as s: s.get(url, **options)",
    ),
    ("call-without-timeout", "fetch(url)", "fetch(url, None, 2)"),
    ("call-without-timeout", "urllib.request.urlopen(url)", "socket.setdefaulttimeout(2); urllib.request.urlopen(url)"),
    (
        "call-without-timeout",
        "pool = urllib3.PoolManager(); pool.request('GET', url)",
        "pool = urllib3.PoolManager(timeout=2); pool.request('GET', url)",
    ),
    (
        "call-without-timeout",
        "boto3.Session().resource('s3', config=Config(read_timeout=1))",
        "boto3.client('s3', config=from_elsewhere())",
    ),
    (
        "call-without-timeout",
        "class A:\n    def __init__(self): self.http = requests.Session()\n    def go(self): self.http.post(url)",
        "http = requests.Session()\ndef go(http): http.get(url)",
    ),
    ("stacked-retries", f"s3 = {RETRYING}\n@retry\ndef f(): s3.get_object()", "@retry\ndef f(): sqs.receive_message()"),
    (
        "stacked-retries",
        f"def s3(): return {RETRYING}\n" + LOOP.format("s3().get_object()"),
        f"s3 = {RETRYING}\nfor n in range(3):\n    try: s3.get_object()\n    except OSError: pass",
    ),
    (
        "stacked-retries",
        "@stamina.retry(on=OSError)\ndef f(): pass\ndef g(): f()\n@retry(stop=3)\ndef h(): g()",
        "@retry\ndef f(): pass\ndef g(): f()",
    ),
    (
        "stacked-retries",
        "p = urllib3.PoolManager(timeout=1)\n@retry\ndef f(): p.request('GET', u)",
        "p = urllib3.PoolManager(timeout=1, retries=False)\n@retry\ndef f(): p.request('GET', u)",
    ),
    (
        "retried-write-without-key",
        LOOP.format("requests.post(url, timeout=1)"),
        LOOP.format("requests.post(url, timeout=1, headers={'Idempotency-Key': key})"),
    ),
    (
        "retried-write-without-key",
        "@backoff.on_exception(a, b)\ndef f(): sqs.send_message(MessageBody=b)",
        "@backoff.on_exception(a, b)\ndef f(): sqs.send_message(MessageDeduplicationId=k)",
    ),
    (
        "retried-write-without-key",
        "urllib3.Retry(3, allowed_methods=['POST'])",
        "urllib3.Retry(3, allowed_methods=['GET'])",
    ),
    ("batch-result-ignored", "sqs.send_message_batch(Entries=e)", "def f(): return sqs.send_message_batch(Entries=e)"),
    (
        "batch-result-ignored",
        "def f(db):\n    r = db.batch_write_item(RequestItems=i)\n    print(r)",
        "def f(db):\n    r = db.batch_write_item(RequestItems=i)\n    resend(r['UnprocessedItems'])",
    ),
    (
        "batch-result-ignored",
        "status = bus.put_events(Entries=e)['ResponseMetadata']",
        "check(bus.put_events(Entries=e)); mine.put_events(e)",
    ),
    (
        "batch-response-dropped",
        "from safe_deploy_runtime import process_batch\ndef f(e, c):\n    process_batch(e, c, g)",
        "from safe_deploy_runtime import process_batch\ndef f(e, c):\n    return process_batch(e, c, g)",
    ),
    (
        "batch-response-dropped",
        "import safe_deploy_runtime as kit\ndef f(e, c):\n    r = kit.process_batch(e, c, g)\n    print(r)",
        "import safe_deploy_runtime as kit\ndef f(e, c):\n    r = kit.process_batch(e, c, g)\n    return r",
    ),
    ("max-attempts-off-by-one", "Config(retries={'max_attempts': 3})", "Config(retries={'total_max_attempts': 3})"),
]


def standing(folder):
    return [(each.file.rpartition("/")[2], each.rule) for each in review_source(folder) if not each.acknowledged]


@pytest.mark.parametrize(("rule", "bad", "good"), CASES, ids=range(len(CASES)))
def test_a_rule_tells_bad_code_from_good(tmp_path, rule, bad, good):
    (tmp_path / "bad.py").write_text(PRELUDE + bad)
    (tmp_path / "good.py").write_text(PRELUDE + good)
    assert standing(tmp_path) == [("bad.py", rule)]


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("import requests as r\nr.post(*arguments)", [2]),
        ("from requests import get as fetch\nfetch(u, timeout=None, **options)", [2]),
        ("import httpx\nhttpx.AsyncClient(\n    timeout=None,\n)", [3]),
        ("import httpx\nclient = httpx.Client()\nclient.get(u)\nclient.get(u, timeout=None)\nhttpx.get(u)", [4]),
        ("from requests import get\nclass A:\n    def get(self): return get(u)", [3]),
        ("import requests\ncount = lambda requests: requests.get('n')\nrequests.get(u)", [3]),
        ("import requests\ndef f(requests=requests.get(u)):\n    requests.get('n')", [2]),
        ("import requests\n[requests.get('n') for requests in days]\nrequests.get(u)", [3]),
        ("import requests\ndef f():\n    for requests in days: requests.get('n')", []),
        ("from requests import get\nget(u)\nget = partial(get, timeout=2)\nget(u)", [2]),
        ("from .requests import get\nget(u)", []),
    ],
)
def test_requests_and_httpx_are_known_by_what_a_name_means_where_it_is_used(tmp_path, code, lines):
    (tmp_path / "a.py").write_text(code)
    assert [each.line for each in review_source(tmp_path)] == lines


def test_a_copy_of_requests_in_the_source_is_still_requests(tmp_path):
    (tmp_path / "requests.py").write_text("def get(url, **options): pass")
    (tmp_path / "app.py").write_text("import requests\nrequests.get(u)")
    assert standing(tmp_path) == [("app.py", "call-without-timeout")]


def test_a_client_is_followed_into_the_module_that_makes_it(tmp_path):
    (tmp_path / "clients.py").write_text(f"{PRELUDE}s3 = {RETRYING}")
    (tmp_path / "app.py").write_text(
        "import tenacity\nfrom . import clients\n@tenacity.retry\ndef f(): clients.s3.get_object()"
    )
    assert standing(tmp_path) == [("app.py", "stacked-retries")]


def test_a_comment_acknowledges_with_a_reason(tmp_path):
    comment = "# safe-deploy: acknowledge call-without-timeout:"
    (tmp_path / "a.py").write_text(
        f"import requests\n{comment} a long poll\nrequests.get(u)\nrequests.get(u)  {comment}"
    )
    assert [(each.line, each.acknowledged) for each in review_source(tmp_path)] == [(3, "a long poll"), (4, None)]


def test_saved_forms_are_read_installed_packages_skipped_and_broken_files_unchecked(tmp_path):
    for folder in (".venv", "vendored", "vendored-1.0.dist-info"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.py").write_text("import requests\nrequests.get(u)")
    (tmp_path / "broken.py").write_text("def (")
    (tmp_path / "windows.py").write_bytes(b"\xef\xbb\xbfimport requests\r\nrequests.get(u)\r\n")
    assert standing(tmp_path) == [("broken.py", "unchecked"), ("windows.py", "call-without-timeout")]


def test_the_users_own_package_is_reviewed_in_a_folder_that_pip_filled(tmp_path):
    installed = {"shop": "shop/app.py", "PyYAML": "yaml/loader.py", "six": "six.py"}
    for name, file in installed.items():
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("import requests\nrequests.get(u)")
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.0.dist-info/RECORD").write_text(f"{file},sha256=a,1\n")
    (tmp_path / "shop-1.0.dist-info/direct_url.json").write_text('{"dir_info": {}, "url": "file:///shop"}')
    assert standing(tmp_path) == [("app.py", "call-without-timeout")]
