"""The rules: a record, an event and the time give the next record. No I/O, clock or randomness."""
