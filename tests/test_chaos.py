"""The chaos experiments whose promises are counts. `make chaos` adds those that are times."""

import pytest

from chaos import dependencies, queues


@pytest.mark.parametrize(
    "experiment",
    [
        lambda lab: dependencies.flaky_provider(lab, orders=40),
        dependencies.provider_down,
        dependencies.poison_message,
        queues.mended_poison,
    ],
    ids=["flaky", "down", "poison", "replay"],
)
def test_the_kit_keeps_a_promise_that_plain_code_breaks(lab, experiment):
    result = experiment(lab)
    assert result.kept, result
    assert result.without != result.with_kit
