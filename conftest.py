import gc
import itertools
import os

# TensorFlow's plain CPU kernels are the reference.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Several workers share a GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._src.base import programs
from tests import accelerator, compiler

compiler.set_effort(is_full=True)
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_traceback_in_locations_limit", 0)  # Lowering is quicker without them.

hypothesis.settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=20
)
hypothesis.settings.load_profile("quick")

pytest.register_assert_rewrite("tests.support", "tests.table")


def pytest_addoption(parser):
    parser.addoption("--accelerator", action="store_true", help="make the CPU act as a GPU or TPU")


def pytest_configure(config):
    if config.getoption("accelerator"):
        accelerator.install()
    if jax.default_backend() != "cpu":
        jax.config.update("jax_default_matmul_precision", "highest")
    # Compilation is nearly all the cost, so the workers and later runs share their programs.
    if not jax.config.jax_compilation_cache_dir and hasattr(config, "cache"):
        jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("jax")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A test is slow unless it says otherwise, so that the quick run stays quick."""
    is_cpu = jax.default_backend() == "cpu" and not config.getoption("accelerator")
    for item in items:
        if item.get_closest_marker("cpu_form") and not is_cpu:
            item.add_marker(pytest.mark.skip(reason="it is about the CPU's form"))
        if not (isinstance(item, pytest.DoctestItem) or item.get_closest_marker("quick")):
            item.add_marker("slow")


def pytest_collection_finish():
    # What the imports made stays to the end, and the collector would walk it again and again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _names_for_examples(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(
            jax=jax,
            jnp=jnp,
            np=np,
            ops=jaxops,
            SparseTensor=jaxops.sparse.SparseTensor,
            logdir=request.getfixturevalue("tmp_path"),
        )


@pytest.fixture(params=[False, True], ids=["32-bit", "64-bit"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Calls a function as it is, or with all its arguments traced."""
    return lambda function, *args: (jax.jit(function) if request.param == "jit" else function)(
        *args
    )


def pytest_runtest_setup(item):
    as_accelerator = item.config.getoption("accelerator")
    is_cpu = jax.default_backend() == "cpu"
    compiler.set_effort(not is_cpu or compiler.needs_full_effort(item, as_accelerator))


_tests_run = itertools.count(1)


def pytest_runtest_teardown():
    # Each compiled program holds memory mappings, of which a process may have only so many.
    if next(_tests_run) % 20 == 0 and programs.mappings() > 28_000:
        jax.clear_caches()
