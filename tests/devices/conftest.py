import pytest


@pytest.fixture(autouse=True)
def _quick_compiles(quick_compiles):
    """Nearly every program here runs once, on a few numbers."""
