"""The agent behind the proxy never fails because our state does."""

import resource

import pytest

from compact.locations import ledger_file
from tests.faults.confinement import overwrite_ledger
from tests.rigs.anthropic import Provider, bash, thinking
from tests.rigs.proxy import Agent, Proxy, compact_json, count_cuts, cut_in


@pytest.fixture
def provider():
    with Provider() as provider:
        provider.answer = lambda request: [thinking(f"Thought {len(provider.requests)}."), bash("make test")]
        yield provider
        assert not provider.rejected


@pytest.fixture
def proxy(provider):
    with Proxy(provider.url, "--policy", "cliff", "--threshold", "12000") as proxy:
        yield proxy


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process's file size")
def test_while_nothing_can_be_written_the_cut_in_force_is_replayed(provider, proxy):
    agent = Agent(proxy.url)
    agent.work(10)
    in_force = cut_in(provider.requests[-1])

    usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    agent.work(8)
    assert cut_in(provider.requests[-1]) == in_force != ""

    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, usual)
    agent.work(3)
    assert cut_in(provider.requests[-1]) not in (in_force, "") and count_cuts(provider.requests) > 1


def test_a_ledger_that_is_damaged_under_the_proxy_is_set_aside_and_cuts_go_on(provider, proxy):
    agent = Agent(proxy.url)
    agent.work(10)
    overwrite_ledger()
    agent.work(3)
    in_force = cut_in(provider.requests[-1])
    agent.work(12)

    assert cut_in(provider.requests[-1]) not in (in_force, "") and count_cuts(provider.requests) > 1
    proxy.stop()
    assert compact_json("report")["totals"]["calls"] == 25
    assert list(ledger_file().parent.glob("ledger.db.damaged-*"))
