"""What a client shows a server, and how it knows the server."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from perdure.core.errors import InvalidArgument

File: TypeAlias = str | os.PathLike[str]
_PEM_BLOCK = re.compile(rb"-----BEGIN [A-Z0-9 ]+-----[ -~\s]+?-----END [A-Z0-9 ]+-----")


def read_pem(path: File) -> bytes:
    """The file's blocks, without the comments or byte order mark around them."""
    try:
        blocks = _PEM_BLOCK.findall(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InvalidArgument(f"cannot read {path}: {error.strerror}") from None
    if not blocks:
        raise InvalidArgument(f"{path} is not a PEM file: ASCII text with a -----BEGIN line")
    return b"\n".join(blocks) + b"\n"
