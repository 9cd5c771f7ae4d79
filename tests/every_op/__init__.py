"""The tests that every op gets from its entry in `tests/table`."""
