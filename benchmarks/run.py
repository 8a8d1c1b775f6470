"""Run priorfit beside its peers at matched accuracy, and print the ratios: `python benchmarks/run.py [NAME ...]`."""

import argparse
import importlib
from pathlib import Path

import harness
from harness import readable


def main():
    for module in sorted(Path(__file__).parent.glob("*.py")):
        if "@workload(" in module.read_text() and module.stem != "run":
            importlib.import_module(module.stem)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(harness.WORKLOADS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--slack", type=float, help="how far above our objective a peer may stop")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(harness.WORKLOADS):
        parser.error(f"unknown workload: {', '.join(unknown)}")

    for name in arguments.names or harness.WORKLOADS:
        make, target = harness.WORKLOADS[name]
        race = make(arguments.scale, arguments.seed)
        race.slack = arguments.slack or race.slack
        times = harness.run(race, arguments.repeats)
        ours = times.pop("priorfit")
        ratio = f"{min(times.values()) / ours:.1f}x" if times else "-"
        peers = "; ".join(f"{peer} {readable(time)}" for peer, time in sorted(times.items(), key=lambda item: item[1]))
        extra = "".join(f"; {key} {value}" for key, value in race.extra.items())
        print(f"{name:<18}{ratio:>7} (target {target:g}x)  priorfit {readable(ours)}; {peers}{extra}", flush=True)


if __name__ == "__main__":
    main()
