import pytest


@pytest.fixture(autouse=True)
def _quick(quick_compiles):
    """A fit takes far longer to compile than to run on these small problems."""
