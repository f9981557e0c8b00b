"""Flow documents, their checks, and the Python that they compile to. Nothing here runs a flow."""
