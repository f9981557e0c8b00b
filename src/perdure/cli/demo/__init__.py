"""`perdure demo`: `jobs` is what its workers run, and `show` drives and checks it."""
