import copy
import inspect
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

from jaxperm._inputs.labels import Labels
from tests.base.stored import PublicUnpickler, load, outputs, round_trip
from tests.test_api import PUBLIC

pytestmark = pytest.mark.usefixtures("quick_compiles")

PICKLES = Path(__file__).with_name("pickles")
CLASSES = {name: member for name, member in PUBLIC.items() if inspect.isclass(member)}
# Plain tuples that describe a file.
NOT_STORED = ["jaxperm.datasets.Dataset", "jaxperm.datasets.Profile"]


def test_every_public_function_pickles_as_itself():
    for name in PUBLIC.keys() - CLASSES.keys():
        assert round_trip(PUBLIC[name]) is PUBLIC[name]


@pytest.mark.parametrize("name", CLASSES)
def test_the_source_of_a_public_class_can_be_read(name):
    assert f"class {CLASSES[name].__name__}" in inspect.getsource(CLASSES[name])


def test_a_private_name_is_noticed():
    with pytest.raises(AssertionError, match="labels"):
        round_trip([Labels(1, 1, 1)])


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.1.0", "8313ffe", "840a39b", "0.3.0"])
def test_what_a_release_stored_gives_the_same_outputs(version):
    stored = load((PICKLES / f"{version}.pickle").read_bytes())
    for name, (result, expected) in stored.items():
        # Storing it again must name only public paths.
        for value in (result, round_trip(result), copy.copy(result)):
            assert type(value) is type(result)
            assert_allclose(outputs(name, value), expected, atol=1e-4, err_msg=name)
        if isinstance(result, BaseEstimator):
            assert clone(result).get_params() == result.get_params()


def test_the_release_stored_every_type():
    opened = set()

    class Recorder(PublicUnpickler):
        def find_class(self, module, name):
            opened.add(f"{module}.{name}")
            return super().find_class(module, name)

    with (PICKLES / "0.3.0.pickle").open("rb") as file:
        Recorder(file).load()
    # A `PaddedGram` lives on the devices of one run.
    assert CLASSES.keys() - opened == {"jaxperm.distributed.PaddedGram", *NOT_STORED}


@pytest.mark.parametrize("name", NOT_STORED)
def test_any_other_type_pickles_by_its_public_name(name):
    value = CLASSES[name]._make(range(len(CLASSES[name]._fields)))
    assert type(round_trip(value)) is CLASSES[name]
    assert round_trip(value) == value
