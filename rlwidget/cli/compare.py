"""`rlwidget compare`: what has changed from one run's file to another's."""

import argparse


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", help="an .rlrun file")
    parser.add_argument("after", help="another one")
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    import msgspec

    from ..runs import load

    comparison = load(options.before).compare(load(options.after))
    if not options.json:
        print(repr(comparison))
        return 0
    data = {
        "first_line": repr(comparison).partition("\n")[0],
        "speedup": comparison.speedup,
        "changes": comparison.changes.to_dict("records"),
        "settings": comparison.settings.to_dict("records"),
    }
    print(msgspec.json.encode(data, enc_hook=float).decode())
    return 0
