"""`rlwidget report`: what a run's file shows, as text, JSON or a page."""

import argparse


def define(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 if the run ended badly or has an error, and 2 for a bad file."
    parser.add_argument("file", help="an .rlrun file, also of a job that still runs")
    parser.add_argument("--html", metavar="PATH", help="also write one interactive page")
    parser.add_argument("--json", action="store_true", help="print JSON; what is unknown is null")


def execute(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    import msgspec

    from ..recording.reading import load
    from ..ui.terminal.report import has_failed, report_data, report_text

    recording = load(options.file)
    if options.html:
        from ..runs import Run

        Run(recording).to_html(options.html)
    if options.json:
        print(msgspec.json.encode(report_data(recording), enc_hook=float).decode())
    else:
        print(report_text(recording))
    return int(has_failed(recording))
