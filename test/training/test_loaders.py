import multiprocessing
import os

import numpy as np
import pytest

from fusion_perception.training.loaders import Feed, mapped
from fusion_perception.training.stock import SIZE, Stock


@pytest.mark.parametrize("count", [0, 2])
def test_items_keep_their_order_in_any_number_of_processes(count):
    results = mapped(lambda item: (item * 2, os.getpid()), range(9), count)
    assert [value for value, _ in results] == list(range(0, 18, 2))
    assert len({pid for _, pid in results}) == count + 1


def test_loaders_give_larger_batches_that_all_differ_follow_the_progress_and_end_with_their_feed():
    def batches(rng, progress, multiple):
        return {"values": rng.random(multiple), "progress": np.array(progress)}

    before = set(multiprocessing.active_children())
    feed = Feed(batches, (0, 0), 0, 2)
    taken = [feed.next(0.5)]
    while len(taken) < 12 or taken[-1]["progress"] != 0.5:
        taken.append(feed.next(0.5))
    assert len({value for batch in taken for value in batch["values"].tolist()}) == 2 * len(taken)
    del feed
    assert set(multiprocessing.active_children()) <= before


def test_a_full_stock_makes_one_new_item_for_so_many_draws():
    rng = np.random.default_rng(0)
    made = []
    stock = Stock(4)
    drawn = [stock.draw(lambda: made.append(len(made)) or made[-1], rng) for _ in range(SIZE + 2000)]
    assert drawn[:SIZE] == list(range(SIZE)) and set(drawn) == set(made)
    assert len(made) - SIZE == pytest.approx(500, rel=0.15)
