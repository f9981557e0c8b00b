"""Carries a Python value through JSON, so that it arrives as it was sent.

A payload's data is ordinary JSON, which any language can read. If the value is more than JSON's
own types, `writer` also makes a table of `nodes` for the payload's metadata: which list was a
tuple, which object was which class, which fields were unset or left out.

`reader` follows the JSON, that table and the receiver's annotation together. It restores a record's
attributes directly, so validators do not run twice. What has no table, or does not fit the
annotation, is input: `conversions` validates it as it would a request from another language.

A payload never causes an import. It can name only classes that the process already has.
"""
