"""Every Python example in the docs runs, inside a stack, and synthesizes."""

import re

import pytest
from aws_cdk.assertions import Template

from support import ROOT, contact, function, service

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.name}:{n}": code
    for page in PAGES
    for n, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(stack, snapshot, tmp_path, name):
    code = EXAMPLES[name].replace('"src"', repr(str(tmp_path)))
    (tmp_path / "app.py").write_text("")
    # An example may take these for granted, unless it makes its own.
    granted = {
        **{id: lambda id=id: function(stack, f"Given{id}") for id in ("checkout", "fulfil", "mail", "probe")},
        "pager": lambda: contact(stack)["pager"],
        "service": lambda: service(stack),
    }
    names = {"self": stack} | {
        id: make() for id, make in granted.items() if not re.search(rf"^{id} = ", code, re.M) and id in code
    }
    exec(code, names)
    fixtures = {"snapshot": snapshot}
    for test in [value for key, value in names.items() if key.startswith("test_")]:
        test(*(fixtures[each] for each in test.__code__.co_varnames[: test.__code__.co_argcount]))
    assert Template.from_stack(stack).to_json()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
