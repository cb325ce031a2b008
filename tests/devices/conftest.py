import jax
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh


@pytest.fixture(autouse=True)
def _quick_compiles(quick_compiles):
    """Nearly every program here runs once, on a few numbers."""


@pytest.fixture
def mesh():
    return Mesh(np.array(jax.devices()[:4]), ("rows",))


@pytest.fixture
def explicit_mesh():
    return jax.make_mesh((2, 2), ("hosts", "cards"), (AxisType.Explicit,) * 2)


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    events = []

    def listen(event, seconds, **_):
        if "backend_compile" in event:
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
