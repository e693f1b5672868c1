"""A crew's workers are shared between runs, replaced when lost, and gone afterwards."""

import os
import sys
import time
from contextlib import closing
from functools import partial

import cloudpickle
import psutil
import pytest

from lobule.cohort.workers import Lost, local_crew

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import the tests
LIMITS = {"bytes_each": 1, "timeout_s": 120}


def meet(folder, count=2):
    """Return this process's number once `count` processes have come to the folder."""
    (folder / str(os.getpid())).touch()
    while len(list(folder.iterdir())) < count:
        time.sleep(0.01)
    return os.getpid()


def processes(crew, tasks, function=meet, **limits):
    return {pid for _, pid in crew.run(function, tasks, **LIMITS | limits)}


def test_workers_start_together_and_serve_every_run_of_the_block(tmp_path_factory):
    with local_crew(2) as crew:
        first = processes(crew, [tmp_path_factory.mktemp("first")] * 2)
        with local_crew(None) as inner:
            assert processes(inner, [tmp_path_factory.mktemp("second")] * 2) == first
        assert len(first) == 2
        assert all(map(psutil.pid_exists, first))
    assert not any(map(psutil.pid_exists, first))


def test_a_run_does_not_wait_for_a_worker_that_is_busy(tmp_path):
    with local_crew(2) as crew:
        both = processes(crew, [tmp_path] * 2)
        crew.meanwhile(partial(time.sleep, 600), timeout_s=600)
        assert processes(crew, [tmp_path] * 5) < both
    assert not any(map(psutil.pid_exists, both))


def test_larger_tasks_get_fewer_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    with local_crew(None) as crew:
        both = processes(crew, [tmp_path] * 2)
        assert processes(crew, [tmp_path] * 5, bytes_each=1e18) == set(
            filter(psutil.pid_exists, both)
        )
        assert sum(map(psutil.pid_exists, both)) == 1


def test_a_worker_that_dies_loses_one_task():
    with local_crew(1) as crew:
        results = dict(crew.run(lambda x: x or os._exit(1), [1, 0, 2], **LIMITS))
    assert isinstance(results.pop(1), Lost)
    assert results == {0: 1, 2: 2}


def test_a_run_that_ends_early_leaves_nothing_at_work(tmp_path):
    with local_crew(2) as crew:
        both = processes(crew, [tmp_path] * 2)
        with closing(crew.run(time.sleep, [0, 600, 600, 600], **LIMITS)) as results:
            next(results)
        assert not any(map(psutil.pid_exists, both))
        with pytest.raises(ValueError, match="negative"):
            list(crew.run(time.sleep, [-1, 600, 600], **LIMITS))


def test_a_chore_is_done_once_while_the_workers_are_busy(tmp_path):
    with local_crew(1) as crew:
        crew.chores.append(partial(meet, tmp_path))  # each waits for the other
        assert len(processes(crew, [tmp_path])) == 1
        assert crew.chores == []
