"""The fields that the native SDK puts in a call's header, beside its origin and its limits."""

# An encoded request that starts the failure handler. With no data, the call has none.
ON_FAILURE = "perdure-on-failure"
# A later start of the id replaces this one, for as long as its start delay lasts.
DEBOUNCE = "perdure-debounce"
# The step is one of many items of a map, which the console shows as one row.
MAP_ITEM = "perdure-map-item"
# Followed by the name of a context variable, whose value it holds.
CARRIED = "perdure-carried-"
TRACE = "_tracer-data"  # where Temporal's SDKs keep it
# The places of the arguments that replay ignores, a byte each. A resume ignores them too.
IGNORED = "perdure-ignored"
