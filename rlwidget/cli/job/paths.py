"""Where a job's file goes."""

import json
import os
import re
from pathlib import Path

from ...common.files import real_path
from ...recording.growing import is_recording


def _usual_name() -> str:
    rays = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}").get("metadata", {})
    job = rays.get("job_submission_id") or os.environ.get("SLURM_JOB_ID")
    return f"job-{re.sub(r'[^A-Za-z0-9_.-]', '-', job)}.rlrun" if job else "job.rlrun"


def job_path(save_to: str | None) -> Path:
    given = Path(save_to or _usual_name()).expanduser()
    # Ray's jobs run in a copy of their working directory, which it deletes afterwards.
    if "runtime_resources" in Path.cwd().parts and not given.is_absolute():
        given = Path.home() / "ray_results" / given
        given.parent.mkdir(parents=True, exist_ok=True)
    path = real_path(given)
    if (
        path.suffix != ".rlrun"
        and path.is_file()
        and path.stat().st_size
        and not is_recording(path)
    ):
        raise ValueError(
            f"{save_to} is not a recording, so it is not overwritten. Give --save-to another path."
        )
    return path
