"""Times each feature on a fresh server, at a usual size and at ten times that. Linux only."""

import argparse
import asyncio
import importlib
import tempfile
from pathlib import Path

from run import CASES, Cost, Run

FACTOR = 10
PATIENCE_SECONDS = 1200
LINE = "{:36}{:>9}{:>13}{:>11}{:>8}{:>9}{:>9}{:>6}{:>6}"


def measure(arguments: argparse.Namespace, name: str, factor: int) -> dict[str, Cost]:
    case, usual = CASES[name]
    binary = arguments.binary.absolute()
    # Beside the binary, because the system's temporary folder may be in memory.
    with tempfile.TemporaryDirectory(prefix="wide-", dir=binary.parent) as folder:
        run = Run(binary, Path(folder), arguments.postgres)
        with run.cleanup:
            asyncio.run(asyncio.wait_for(case(run, (arguments.size or usual) * factor), PATIENCE_SECONDS))
    return run.costs


def line(label: str, usual: Cost, tenfold: Cost) -> str:
    before, after = (cost.cpu_seconds * 1e6 / cost.items for cost in (usual, tenfold))
    figures = f"{before:.1f}", f"{after:.1f}", f"{after / before:.2f}", f"{usual.seconds:.3f}", f"{tenfold.seconds:.3f}"
    return LINE.format(label, usual.items, *figures, usual.peak_mib, tenfold.peak_mib)


def main() -> None:
    for module in "messages", "definitions", "deliveries":
        importlib.import_module(module)
    parser = argparse.ArgumentParser(prog="cargo xtask bench wide", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"all by default: {', '.join(CASES)}")
    parser.add_argument("--binary", type=Path, required=True, help="measure this program instead of building it")
    parser.add_argument("--size", type=int, help="the usual size of each case, a multiple of 100")
    parser.add_argument("--postgres", metavar="URL", help="a throw-away server, without which that case is left out")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case is called {unknown.pop()}, only {', '.join(CASES)}")
    if arguments.size is not None and (arguments.size <= 0 or arguments.size % 100):
        parser.error("--size takes a multiple of 100")
    print(
        LINE.format("case and phase", "items", "CPU µs/item", "tenfold", "growth", "seconds", "tenfold", "MiB", "×10")
    )
    for name in arguments.cases or CASES:
        usual, tenfold = measure(arguments, name, 1), measure(arguments, name, FACTOR)
        for phase in usual:
            print(line(f"{name}: {phase}", usual[phase], tenfold[phase]), flush=True)


if __name__ == "__main__":
    main()
