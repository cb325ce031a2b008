from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from jaxperm._labels import Labels
from tests.estimators.stored import load, outputs, round_trip
from tests.test_api import PUBLIC

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_every_public_name_pickles_as_itself():
    for name, member in PUBLIC.items():
        assert f"{member.__module__}.{member.__qualname__}" == name
        assert round_trip(member) is member


def test_a_private_name_is_noticed():
    with pytest.raises(AssertionError, match="_labels"):
        round_trip([Labels(1, 1)])


@pytest.mark.parametrize("version", ["0.1.0"])
def test_what_a_release_stored_gives_the_same_outputs(version):
    path = Path(__file__).with_name("pickles") / f"{version}.pickle"
    stored = load(path.read_bytes())
    assert len(stored) >= 18
    for name, (result, expected) in stored.items():
        assert_allclose(outputs(name, result), expected, atol=1e-4, err_msg=name)
