"""`rlwidget plan`: will the config in this file start on that cluster?"""

import argparse
import json
from dataclasses import asdict

from ..common.settings import LAUNCHES


def define(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits with 0 if it fits, 1 if it does not, and 2 for input that cannot be read."
    )
    parser.add_argument("file", help="a params.json, a YAML file, a trial's folder or a checkpoint")
    parser.add_argument("--cluster", metavar="TEXT_OR_FILE", help="this machine by default")
    parser.add_argument("--launch", choices=LAUNCHES, default="tune")
    parser.add_argument("--algorithm", metavar="NAME", help="where the file does not name it")
    parser.add_argument("--json", action="store_true")


def execute(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from ..common.words import printable
    from ..plans import plan

    planned = plan(options.file, options.cluster, options.launch, options.algorithm)
    if options.json:
        data = {
            "verdict": planned.verdict,
            "headline": planned.headline,
            "launch": planned.launch,
            "trials_that_fit": planned.trials_that_fit,
            "sweep": asdict(planned.sweep) if planned.sweep else None,
            "bundles": json.loads(planned.bundles.to_json(orient="records")),
            "findings": [asdict(finding) for finding in planned.findings],
        }
        print(json.dumps(data, default=str))
    else:
        print(printable(repr(planned)))
    return int(planned.verdict != "fits")
