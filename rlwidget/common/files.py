"""Writing a file so that a failure leaves the old one whole."""

import os
import uuid
from pathlib import Path

FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, content: bytes) -> None:
    target = Path(os.path.realpath(Path(path).expanduser()))
    draft = target.with_name(f".rlwidget-{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()
