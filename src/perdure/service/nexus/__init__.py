"""Methods for Nexus.

An operator makes `endpoints`. Workers and servers take deliveries through `tasks`, and an outside
caller's request comes in through `relays`. `standalone` has operations that no workflow owns.
"""
