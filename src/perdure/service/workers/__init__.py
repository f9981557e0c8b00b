"""Methods about workers and their queues.

A native worker holds a lease, which says what it can run and which attempts it has. `leases` renews
that and answers its polls. `catalogue` has what workers declare, and `queues` what waits.
"""
