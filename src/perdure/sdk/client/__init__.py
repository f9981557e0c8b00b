"""Starts work from outside a workflow, and follows it.

A `Client` builds requests and sends them on a `connection`, which resends while the engine is away
and applies any codec. Each start gives a `handle`. `sync` wraps all this for code without `await`.
"""
