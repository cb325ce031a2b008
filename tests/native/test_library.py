"""Loading the native library, and choosing its instruction set."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import pytest

import jaxperm
from jaxperm._native import library
from tests import paths


@pytest.fixture
def unloaded(monkeypatch):
    """As at the first use in a process."""
    monkeypatch.setattr(library, "_library", library._library.__wrapped__)


def test_the_library_is_built_where_there_is_a_compiler(pytestconfig):
    """A build that fails falls back to pure JAX, and every other test would pass."""
    if not shutil.which("c++") or sys.platform == "win32" or not paths.ON_CPU:
        pytest.skip("there is no compiler, or the tests run on an accelerator")
    if pytestconfig.getoption("--skip-absent-extras") and not paths.NATIVE:
        pytest.skip("the source tree is run without being built")
    assert paths.NATIVE[-1:] == ["scalar"]
    assert jaxperm.cpu_backend() == (os.getenv("JAXPERM_CPU") or paths.NATIVE[0])


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux")
def test_the_instruction_sets_are_those_of_the_cpu(native):
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {
        "avx512vbmi2": "avx512_vbmi2",
        "avx512": "avx512bw",
        "avx2": "avx2",
        "neon": "asimd",
    }
    assert paths.NATIVE[:-1] == [name for name in needs if needs[name] in flags]


@pytest.mark.slow
def test_the_environment_variable_is_read_once(native):
    script = (
        "import os, jaxperm; first = jaxperm.cpu_backend();"
        "os.environ['JAXPERM_CPU'] = 'jax'; print(first, jaxperm.cpu_backend())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, "JAXPERM_CPU": "scalar"}
    )
    assert printed.split() == [b"scalar", b"scalar"]


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match=r"`JAXPERM_CPU` must be one of .* 'sse'"):
        library.select("sse")


def test_an_instruction_set_that_the_cpu_lacks_is_refused(native):
    lacking = "avx2" if "neon" in paths.NATIVE else "neon"
    with pytest.raises(ValueError, match=r"this CPU lacks it.* 'scalar', 'jax'"):
        library.select(lacking)


def test_a_missing_library_means_pure_jax(unloaded, monkeypatch, tmp_path, recwarn):
    monkeypatch.setattr(library, "_path", lambda: tmp_path / "libjaxperm.so")
    assert library.select(None) == "jax"
    assert not recwarn
    with pytest.raises(ValueError, match="the native library is not loaded"):
        library.select("scalar")


def test_a_broken_library_means_pure_jax_and_a_warning(unloaded, monkeypatch, tmp_path):
    (tmp_path / "libjaxperm.so").write_text("not a library")
    monkeypatch.setattr(library, "_path", lambda: tmp_path / "libjaxperm.so")
    with pytest.warns(RuntimeWarning, match="did not load"):
        assert library.select(None) == "jax"


def test_a_library_of_another_version_is_not_used(native, unloaded, monkeypatch):
    monkeypatch.setattr(library, "_INTERFACE", library._INTERFACE + 1)
    with pytest.warns(RuntimeWarning, match="another version"):
        assert library.select(None) == "jax"


def test_a_library_that_xla_refuses_is_built_again_with_the_users_headers(
    native, unloaded, monkeypatch
):
    refusal = jax.errors.JaxRuntimeError("the handler's API version is too old")
    monkeypatch.setattr(jax.ffi, "register_ffi_target", mock.Mock(side_effect=refusal))
    with pytest.warns(RuntimeWarning, match=r"too old.*--no-build-isolation"):
        assert library.select(None) == "jax"


def test_an_instruction_set_that_fails_its_check_is_passed_over(monkeypatch):
    faulty = mock.Mock(jaxperm_select_backend=lambda index: index.value > 0)
    monkeypatch.setattr(library, "_library", lambda: faulty)
    monkeypatch.setattr(library, "supported", lambda: ["avx512", "avx2", "scalar"])
    with pytest.warns(RuntimeWarning, match="avx512 code disagrees"):
        assert library.select(None) == "avx2"
