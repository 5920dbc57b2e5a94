"""Concurrent execution within the thread budget and the memory limit."""

import threading
import time
from contextlib import closing

import pytest

from crcrisk import parallel
from crcrisk.engine.execution import scheduler as scheduler_module
from crcrisk.engine.execution.scheduler import Scheduler
from crcrisk.engine.model.node import python_node
from crcrisk.errors import CrcriskError

TIMEOUT_SECONDS = 30
barrier = threading.Barrier(2)
started = threading.Event()


def wait_at_barrier(context, timeout):
    barrier.wait(timeout)
    return [{"one": 1}]


def loop_forever(context):
    started.set()
    while True:
        time.sleep(0.01)


@pytest.fixture(autouse=True)
def idle_threads(monkeypatch):
    """A budget of two threads on any machine."""
    barrier.reset()
    semaphore = threading.Semaphore(1)
    for module in (parallel, scheduler_module):
        monkeypatch.setattr(module, "idle_threads", semaphore)
    yield semaphore
    assert [semaphore.acquire(blocking=False) for _ in range(2)] == [True, False]


def list_failures(builder):
    nodes, failures = builder.graph.nodes, {}
    with closing(Scheduler(builder, nodes, {}, lambda *_: None)) as scheduler:
        for node in nodes:
            try:
                scheduler.wait_for_node(node)
            except CrcriskError as error:
                failures[node.name] = str(error)
    return failures


def create_barrier_nodes(timeout):
    options = {"inputs": ["shop.cheap"], "parameters": {"timeout": timeout}}
    return [python_node(wait_at_barrier, outputs=[f"pair.{name}"], **options) for name in "ab"]


def test_independent_nodes_run_concurrently(create_builder):
    assert list_failures(create_builder(nodes=create_barrier_nodes(TIMEOUT_SECONDS))) == {}


def test_nodes_that_would_exceed_the_memory_limit_run_serially(create_builder, monkeypatch):
    monkeypatch.setattr(scheduler_module, "_MEMORY_PER_INPUT_BYTE", 2**30)
    failures = list_failures(create_builder(nodes=create_barrier_nodes(0.3)))
    assert "BrokenBarrierError" in failures["pair.a"]


def test_a_failure_stops_only_its_descendants(create_builder):
    sql = {
        "shop/bad.sql": "select name::int as n from shop.fruit",
        "shop/after_bad.sql": "from shop.bad",
        "shop/after_cheap.sql": "from shop.cheap",
    }
    builder = create_builder(sql)
    assert list_failures(builder).keys() == {"shop.bad", "shop.after_bad"}
    assert builder.computed_nodes == {"shop.fruit", "shop.cheap", "shop.after_cheap"}


def test_closing_interrupts_a_running_node_and_stores_nothing(create_builder):
    node = python_node(loop_forever, outputs=["shop.endless"])
    builder = create_builder(nodes=[node])
    with closing(Scheduler(builder, [node], {}, lambda *_: None)):
        assert started.wait(TIMEOUT_SECONDS)
    assert builder.read_build_record(node) is None
    assert list(builder.store.staging.directory.iterdir()) == []


def test_nested_loops_keep_their_order_within_the_budget():
    active, peaks = set(), []

    def compute_square(number):
        active.add(threading.get_ident())
        time.sleep(0.002)
        peaks.append(len(active))
        active.discard(threading.get_ident())
        return number**2

    def sum_squares(count):
        return sum(parallel.map_in_threads(compute_square, range(count)))

    assert list(parallel.map_in_threads(sum_squares, range(7))) == [0, 0, 1, 5, 14, 30, 55]
    assert max(peaks) <= 2
