"""Flow documents, their checks, and the Python that they compile to. Nothing here runs a flow.

`reading` makes a `document` from JSON. `checks` finds its problems, given the `contracts` of the
activities that it calls, and `compiler` writes it as an ordinary workflow, which a worker loads.
"""
