import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxperm import local_search

FLOWS, DISTANCES = np.random.default_rng(0).integers(0, 999, (2, 8, 8), np.int32)


def cost(ranks, xp=jnp):
    return (xp.asarray(DISTANCES)[ranks][:, ranks] * FLOWS).sum()


def neighbours(ranks, moves):
    for a, b in itertools.permutations(range(len(ranks)), 2):
        for move in moves:
            items = list(np.argsort(ranks))
            if move == "swap":
                items[a], items[b] = items[b], items[a]
            elif move == "insert":
                items.insert(b, items.pop(a))
            else:
                items[a : b + 1] = items[a : b + 1][::-1]
            yield np.argsort(items)


@pytest.mark.parametrize(
    "moves", [["swap"], ["insert"], ["reverse"], ["reverse", "insert", "swap"]]
)
def test_each_start_follows_the_steepest_descent(moves, rng):
    starts = rng.random((12, 8)).argsort()
    found = jax.vmap(partial(local_search, cost, moves=moves, batch_size=9))(starts)
    for ranks, *result in zip(starts, *jax.device_get(found), strict=True):
        value, steps = partial(cost, xp=np), 0
        while value(best := min(neighbours(ranks, moves), key=value)) < value(ranks):
            ranks, steps = best, steps + 1
        assert_array_equal(result[0], ranks)
        assert result[1:] == [value(ranks), True, steps]


def test_limits_on_steps_and_the_smallest_search():
    found = local_search(cost, np.arange(8), max_steps=1)
    assert (found.num_steps, found.converged) == (1, False)
    assert local_search(jnp.sum, [0]).converged


def test_nan_and_a_bad_start_are_refused_or_marked():
    def search(start):
        return local_search(
            lambda r: jnp.where(r[0] == 2, jnp.nan, 1.0),
            start,
            moves=["swap"],
            max_steps=1,
        )

    with pytest.raises(ValueError, match="`objective` gave NaN"):
        search([0, 1, 2])
    found = jax.vmap(search)(np.array([[0, 1, 2], [2, 1, 0], [0, 0, 1]]))
    assert (found.ranks == -1).all()
    assert np.isnan(found.value).all()
    assert not found.converged.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": [0, 0]}, "`start` must hold permutations"),
        ({"start": [0.0, 1.0]}, "to_permutation"),
        ({"start": [[0, 1]]}, "several starts"),
        ({"moves": ["shuffle"]}, "`moves` must be one of"),
        ({"moves": []}, "`moves` must be one of"),
        ({"objective": abs}, "must give a scalar"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        local_search(**{"objective": jnp.sum, "start": [0, 1], **options})
