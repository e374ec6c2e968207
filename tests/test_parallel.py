import os
import threading
from contextlib import closing
from itertools import count

import pytest

from boldsmith.parallel import ahead, cores


def test_working_ahead_keeps_order_and_stays_one_item_ahead():
    asked = [threading.Event() for _ in range(9)]
    with closing(ahead(lambda step: asked[step].set() or step, count(3))) as stream:
        assert [next(stream), next(stream)] == [3, 4]
        assert asked[5].wait(30) and not asked[6].is_set()


@pytest.mark.parametrize(("setting", "expected"), [("3", 3), ("4,2", 4), ("", os.process_cpu_count())])
def test_cores_follow_openmp(setting, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert cores() == expected
