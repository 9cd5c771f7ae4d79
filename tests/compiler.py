"""How hard XLA works on a test's programs. Its full effort takes two to three times as long."""

import os
import re

import jax

UNOPTIMIZED = {"xla_backend_optimization_level": 0}
_OLD_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
QUICKEST = UNOPTIMIZED | _OLD_EMITTERS
_FULL = {"xla_backend_optimization_level": 3, "xla_cpu_use_fusion_emitters": True}
_GIVEN = os.environ.get("XLA_FLAGS", "")

LOGIC = re.compile(
    r"tests/(check|data|devices|examples|graph|io|linalg|nn|same_name|saved_model|sparse|state|stores|summary|train)/"
    r"|tests/lite/(conversion/|test_(control_flow|converted|cutting|quantizing|reading|state))"
    r"|test_(tuned_weights_give|gradients_are_near)"
    r"|test_(distributions|ecosystem|reductions|special)\.py|::test_size\["
)
"""The slow tests that are about logic. The table shows what XLA's optimizer does to each op."""

OPTIMIZED_IN_TABLE = re.compile(
    r"test_(matches_tensorflow|jit|scatters|constants_under_jit|checks_catch_traced_values)\["
)
"""Of an entry that need not be exact, the tests that go through the optimizer."""


def needs_full_effort(item, as_accelerator):
    """Exact rounding, NaN for a fault and the use of memory all depend on the optimizer."""
    marks = {mark.name for mark in item.iter_markers()}
    is_docstring = item.nodeid.startswith("jaxops/")
    is_logic = is_docstring or (LOGIC.search(item.nodeid) and "slow" in marks)
    entry = item.callspec.params.get("entry") if hasattr(item, "callspec") else None
    if item.path.parent.name == "every_op" and entry and not is_logic:
        return entry.exact or bool(OPTIMIZED_IN_TABLE.match(item.name))
    return not as_accelerator and (not is_logic or bool(marks & {"cpu_form", "optimized"}))


def set_effort(is_full):
    """With `xla_flags_reset`, XLA reads its flags again for each program."""
    flags = (f"--{name}={str((_FULL if is_full else QUICKEST)[name]).lower()}" for name in QUICKEST)
    os.environ["XLA_FLAGS"] = " ".join([_GIVEN, "--xla_flags_reset=true", *flags])
