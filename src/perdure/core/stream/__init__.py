"""Streams: values that an execution writes as it goes, stored apart from its history.

Each write is a `Piece` of consecutive chunks, in a row that is written once. The execution's own
record says how far each of its streams has come. So one record tells a reader both whether there is
more and whether it has closed, and a write cannot pass the close. A run that follows another goes
on from that one's offsets, and each run's pieces are removed with it.
"""
