import contextlib
import queue
import threading
import time
from types import SimpleNamespace

import pytest

from orchestrator.cluster.base import NodeLost
from orchestrator.node.messages import Lost, NodeLimits, Notice
from orchestrator.node.outbox import Outbox
from orchestrator.run import inbox as inbox_module
from orchestrator.run.agent_pool import AgentPool
from orchestrator.run.inbox import Inbox
from orchestrator.spec.model import Nodes
from tests.support.project import wait_until


class Speaker:
    """An agent that only gives notices."""

    def __init__(self):
        self.outbox = Outbox(lambda _: 0)
        self.batches = []
        self.messages = []  # those with tasks
        self.listener = None

    def say(self, *texts):
        for text in texts:
            self.outbox.put(Notice("node", text))

    def assign(self, shard):
        self.messages.append(("assign", shard))

    def collect(self, shard):
        if shard:
            self.messages.append(("collect", shard))
        self.listener = threading.current_thread()
        if batch := self.outbox.take():
            self.batches.append([notice.text for notice in batch])
        return batch


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def agent(inbox):
    """Its first batch is waiting for the driver."""
    agent = Speaker()
    agent.say("first")
    inbox.listen_to("node", agent)
    wait_until(lambda: agent.batches)
    yield agent
    inbox.ignore("node")


def test_what_an_agent_says_while_the_driver_is_behind_comes_in_one_message(inbox, agent):
    for text in "abc":
        agent.say(text)
        time.sleep(0.05)
    heard = []
    wait_until(lambda: heard.extend(each.text for each in inbox.take()) or len(heard) == 4)
    assert heard == ["first", "a", "b", "c"]
    assert agent.batches == [["first"], ["a", "b", "c"]]


def test_tasks_go_with_the_request_for_the_next_batch_if_one_is_due(inbox, agent):
    inbox.answer({"node": ["before the batch is taken"]})
    wait_until(lambda: list(inbox.take()))
    inbox.answer({"node": ["the answer"]})
    wait_until(lambda: len(agent.messages) == 2)
    inbox.answer({"node": ["after the answer"]})
    agent.say("second")
    wait_until(lambda: list(inbox.take()))
    agent.say("third")
    wait_until(lambda: list(inbox.take()))
    assert agent.messages == [
        ("assign", ["before the batch is taken"]),
        ("collect", ["the answer"]),
        ("assign", ["after the answer"]),
    ]


def test_assigned_tasks_go_at_once_so_that_profiles_keep_their_order():
    agent = Speaker()
    agent.say("first")
    agent.close = lambda: None
    cluster = SimpleNamespace(
        nodes=lambda _: [NodeLimits("node")], start_agent=lambda *_: agent, ask_for=lambda *_: None
    )
    heard = []
    with contextlib.closing(AgentPool(cluster, None, Nodes(), heard.append)) as pool:
        wait_until(lambda: list(pool.events()) or heard)
        pool.assign("node", ["worst"])
        pool.assign("node", ["next"])
        assert agent.messages == [("assign", ["worst"]), ("assign", ["next"])]


def test_a_new_agent_gets_its_tasks_though_the_last_ones_batch_was_unanswered(inbox, agent):
    wait_until(lambda: list(inbox.take()))
    inbox.ignore("node")
    inbox.listen_to("node", successor := Speaker())
    inbox.answer({"node": ["task"]})
    assert (agent.messages, successor.messages) == ([], [("assign", ["task"])])


@pytest.fixture
def silent_after_a_minute(inbox, monkeypatch):
    def wait():
        for _ in range(60):
            clock.now += 1
            silent = inbox.silent_nodes()
        return silent

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(inbox_module, "time", clock)
    return wait


def test_a_node_is_not_silent_while_its_batch_waits(inbox, agent, silent_after_a_minute):
    wait_until(lambda: list(inbox.take()))
    inbox.answer({})
    wait_until(lambda: silent_after_a_minute() == ["node"])
    agent.say("second")
    wait_until(lambda: len(agent.batches) == 2)
    wait_until(lambda: silent_after_a_minute() == [])
    assert silent_after_a_minute() == []


def test_a_node_that_freezes_right_after_a_batch_is_silent(inbox, agent, silent_after_a_minute):
    frozen = queue.SimpleQueue()
    agent.collect = lambda _: frozen.get()
    wait_until(lambda: list(inbox.take()))
    inbox.answer({})
    assert wait_until(silent_after_a_minute) == ["node"]
    frozen.put([])


def test_no_thread_is_left_waiting_for_a_batch_to_be_taken(inbox, agent):
    inbox.ignore("node")
    agent.listener.join(60)
    assert not agent.listener.is_alive()


def test_the_rest_of_a_batch_is_dropped_with_its_agent(inbox, agent):
    agent.say("last", "too late")

    def hear_until_the_last():
        for event in inbox.take():
            heard.append(event.text)
            if event.text == "last":
                inbox.ignore("node")
        return "last" in heard

    heard = []
    wait_until(hear_until_the_last)
    assert heard == ["first", "last"]


def test_an_earlier_agent_of_a_node_is_neither_heard_nor_asked_again(inbox, agent):
    inbox.ignore("node")
    successor = Speaker()
    successor.say("new")
    inbox.listen_to("node", successor)
    assert wait_until(lambda: list(inbox.take())) == [Notice("node", "new")]
    wait_until(lambda: not agent.listener.is_alive())
    assert agent.batches == [["first"]]


def test_a_loss_comes_after_what_the_agent_had_said(inbox, agent):
    def die(_):
        raise NodeLost("its agent died")

    agent.collect = die
    heard = []
    wait_until(lambda: heard.extend(inbox.take()) or len(heard) == 2)
    assert heard == [Notice("node", "first"), Lost("node", "its agent died")]
