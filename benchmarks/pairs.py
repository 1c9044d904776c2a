"""Runs each of `causes.py`'s draws with and without its delay, and scores what `compare` says.

Usage: pairs.py FIRST_SEED COUNT.
"""

import sys
from dataclasses import replace

from causes import cluster, draw, is_named, run_drawn


def without_delay(drawn):
    return replace(drawn, causes=tuple(replace(cause, share=0) for cause in drawn.causes))


def main(first_seed, count):
    named = 0
    with cluster():
        for seed in range(int(first_seed), int(first_seed) + int(count)):
            drawn = replace(draw(seed), grows=False)
            before, after = run_drawn(without_delay(drawn), turns_s=0), run_drawn(drawn, turns_s=4)
            line = repr(before.run.compare(after.run)).splitlines()[0]
            named += (is_right := is_named(drawn, line))
            print(f"\nSeed {seed}: {drawn}\n  {is_right}: {line}")
            print(f"  By a stopwatch, the delay costs {after.gain:.2f}×.", flush=True)
    print(f"\nOf {count}: {named} named.")


if __name__ == "__main__":
    main(*sys.argv[1:])
