"""The git commit of the code that runs."""

import os
import re
import subprocess
import sys
from contextlib import suppress

# It takes no lock, so it cannot get in the way of the user's own git.
_STATUS = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
_PATIENCE_S = 2.0


def current_commit() -> str:
    """Of the script's checkout or, for a notebook, the working directory's. Empty if unknown."""
    script = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    is_own = "-packages" not in script
    with suppress(OSError, subprocess.SubprocessError):
        status = subprocess.run(
            _STATUS,
            cwd=(is_own and os.path.dirname(script)) or None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_S,
        ).stdout
        if found := re.search(rb"^# branch.oid ([0-9a-f]{12})", status, re.M):
            has_changes = re.search(rb"^[^#\n]", status, re.M)
            return found[1].decode() + (" with changes" if has_changes else "")
    return ""
