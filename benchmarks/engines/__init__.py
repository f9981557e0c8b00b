"""Several engines on one PostgreSQL, each with a load of its own."""
