"""`python -m jaxops.check` tests the ops on JAX's default device."""

import sys

import jaxops
from jaxops._src.check.report import main

if __name__ == "__main__":
    sys.exit(main(jaxops))
