"""`fashion_ring`: the label is that of the item opposite the gap."""

import torch.nn.functional as F

from saccade_nb import load_dataset
from saccade_nb._util.seeding import seeded


def test_the_labelled_item_is_opposite_the_only_gap():
    rings, items, gaps = (
        load_dataset("fashion_ring", "test"),
        load_dataset("fashion_mini", "test"),
        [],
    )
    for index in range(100):
        (canvas, label), (item, same) = rings[index], items[index]
        cells = canvas[0].unfold(0, 16, 16).unfold(1, 16, 16).flatten(0, 1)
        (gap,) = (k for k in range(9) if k != 4 and not cells[k].any())
        halved = F.avg_pool2d(item[:1].float(), 2)[0]
        assert label == same and (cells[8 - gap, 1:-1, 1:-1] - halved).abs().max() <= 0.5
        gaps.append(gap)
    assert set(gaps) == {0, 1, 2, 3, 5, 6, 7, 8}


def test_rings_are_fresh_in_training_and_fixed_in_the_test():
    fresh, fixed = load_dataset("fashion_ring"), load_dataset("fashion_ring", "test")
    with seeded(3):
        first, second = fresh[0][0], fresh[0][0]
    with seeded(3):
        assert fresh[0][0].equal(first) and not first.equal(second)
    assert fixed[5][0].equal(fixed[5][0])
