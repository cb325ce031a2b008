"""A real `jax.distributed` run, on this machine's loopback address."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.devices.worker import CHECKS

pytestmark = pytest.mark.slow

SECONDS = 240


@pytest.mark.sweep
def test_two_processes_agree_with_the_definitions(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    logs = [tmp_path / f"{number}.log" for number in range(2)]
    with contextlib.ExitStack() as stack:
        workers = []
        for number, log in enumerate(logs):
            worker = subprocess.Popen(
                [sys.executable, "-m", "tests.devices.worker", str(port), str(number)],
                cwd=Path(__file__).parents[2],
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            workers.append(worker)
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            codes = [worker.poll() for worker in workers]
            # One that fails would leave the other waiting for it.
            if any(codes) or None not in codes:
                break
            time.sleep(0.1)
    outputs = [log.read_text() for log in logs]
    assert codes == [0, 0], "\n".join(outputs)
    for output in outputs:
        assert all(f"passed {check.__name__}\n" in output for check in CHECKS)
