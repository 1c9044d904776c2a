"""Writing a file so that a failure leaves the old one whole."""

import errno
import itertools
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

FilePath = str | os.PathLike[str]


def real_path(path: FilePath) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


def unused_name(path: Path) -> Path:
    """`a.1.rlrun` for `a.rlrun`, or the next free number. It is made, so nobody else gets it."""
    for number in itertools.count(1):
        with suppress(FileExistsError):
            (name := path.with_name(f"{path.stem}.{number}{path.suffix}")).touch(exist_ok=False)
            break
    return name


def check_is_file(path: Path) -> None:
    """Opening a pipe would wait forever."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device, not a file.")


def write_atomically(path: FilePath, *parts: bytes, keep_old_as: Path | None = None) -> None:
    target = real_path(path)
    draft = target.with_name(f".rlwidget-{uuid.uuid4().hex[:8]}.tmp")
    try:
        if target.exists() and not target.is_file():
            code = errno.EISDIR if target.is_dir() else errno.EINVAL
            raise OSError(code, "It is a folder or a device, not a file")
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as:
            os.replace(target, keep_old_as)
        os.replace(draft, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()
