"""Samplers: keyed ones, and stateless ones that give TensorFlow's own numbers."""

from jaxops._src.io.record_input import record_input
from jaxops._src.random.candidates import (
    Candidates,
    all_candidate_sampler,
    log_uniform_candidate_sampler,
    uniform_candidate_sampler,
)
from jaxops._src.random.counts import poisson, random_poisson, stateful_random_binomial
from jaxops._src.random.gamma import gamma, random_gamma
from jaxops._src.random.generator import Skipped, rng_read_and_skip
from jaxops._src.random.keyed import (
    categorical,
    multinomial,
    normal,
    random_shuffle,
    random_standard_normal,
    random_uniform,
    random_uniform_int,
    shuffle,
    stateful_standard_normal,
    stateful_standard_normal_v2,
    truncated_normal,
    uniform,
)
from jaxops._src.random.philox import KeyCounter
from jaxops._src.random.stateless import (
    stateless_categorical,
    stateless_multinomial,
    stateless_normal,
    stateless_random_get_alg,
    stateless_random_get_key_counter,
    stateless_random_normal,
    stateless_random_uniform,
    stateless_random_uniform_int,
    stateless_shuffle,
    stateless_truncated_normal,
    stateless_uniform,
)
from jaxops._src.random.truncated import parameterized_truncated_normal

__all__ = [
    "Candidates",
    "KeyCounter",
    "Skipped",
    "all_candidate_sampler",
    "categorical",
    "gamma",
    "log_uniform_candidate_sampler",
    "multinomial",
    "normal",
    "parameterized_truncated_normal",
    "poisson",
    "random_gamma",
    "random_poisson",
    "random_shuffle",
    "random_standard_normal",
    "random_uniform",
    "random_uniform_int",
    "record_input",
    "rng_read_and_skip",
    "shuffle",
    "stateful_random_binomial",
    "stateful_standard_normal",
    "stateful_standard_normal_v2",
    "stateless_categorical",
    "stateless_multinomial",
    "stateless_normal",
    "stateless_random_get_alg",
    "stateless_random_get_key_counter",
    "stateless_random_normal",
    "stateless_random_uniform",
    "stateless_random_uniform_int",
    "stateless_shuffle",
    "stateless_truncated_normal",
    "stateless_uniform",
    "truncated_normal",
    "uniform",
    "uniform_candidate_sampler",
]
