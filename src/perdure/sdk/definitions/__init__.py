"""What users declare: activities, workflows, their options and their limits.

A decorator makes a `Function`. Its `signature` turns calls into payloads and back, and its origin
tells it from another function of the same name. Clients, workflows and workers all read these.
"""
