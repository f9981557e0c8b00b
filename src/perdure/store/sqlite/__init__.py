"""The store on one SQLite file, which the processes of one machine can share.

`database` runs transactions, one writer at a time: writers queue at the `turnstile`. `file` opens
and migrates the file, `location` refuses unsafe places for it, and `locks` keeps the host program
from dropping its locks.
"""
