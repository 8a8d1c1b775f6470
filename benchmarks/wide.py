"""Time each feature through each interface, beside the quickest peer: `python benchmarks/wide.py [WORD ...]`."""

import argparse
import warnings

import harness


def cell(race, repeats):
    times = harness.run(race, repeats)
    ours = times.pop("priorfit")
    peer = min(times, key=times.get, default=None)
    return harness.readable(ours) + (f", **{times[peer] / ours:.1f}x** {peer.split()[0]}" if peer else "")


def main():
    from jobs import JOBS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the features or interfaces that hold one")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers'
    print(f"| Feature | Interface | {' | '.join(f'{rows:,} rows' for rows in arguments.rows)} |")
    print("|---" * (2 + len(arguments.rows)) + "|")
    for (feature, interface), make in JOBS.items():
        if not arguments.words or any(word in f"{feature} {interface}" for word in arguments.words):
            cells = [cell(make(rows), arguments.repeats) for rows in arguments.rows]
            print(f"| {feature} | {interface} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
