"""The metadata that the native SDK adds to a payload. Other SDKs pass over it."""

NAME = "perdure-name"  # of the parameter that an argument is for
OMITTED = "perdure-omitted"  # the payload only holds the place of a parameter that has a default
KEYWORDS = "perdure-keywords"  # the caller passed this argument and the later ones by keyword
TYPES = "perdure-types"  # what JSON cannot say of the value; see `sdk.converter`
SEALED_TYPES = "perdure-sealed-types"  # the same, after a codec
# On the first value of a failure handler's input: the Failure. The failed call's arguments follow.
FAILURE = "perdure-failure"
KEYS = (NAME, OMITTED, KEYWORDS, TYPES, SEALED_TYPES)
