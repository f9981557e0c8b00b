"""Methods for activities.

A caller uses `start`, `reads` and `controls`. A worker on Temporal's SDK takes attempts through
`tasks`, and every worker reports on them there. `views` builds Temporal's messages for the replies.
"""
