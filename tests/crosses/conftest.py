import pytest


@pytest.fixture(autouse=True)
def _quick_compiles(quick_compiles):
    """Most programs here run on a few hundred rows."""
