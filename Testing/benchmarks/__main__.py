"""Prints the benchmarks' tables. From Testing/: `python -m benchmarks [NAME...]`."""

import argparse
import importlib
import os
import platform
from pathlib import Path

from echotrack.report.words import as_text
from echotrack.threads import hold_libraries_to_one_thread


def main():
    names = sorted(
        path.stem for path in Path(__file__).parent.glob("[!_]*.py") if "\ndef run(" in path.read_text("utf-8")
    )
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)} (default: all)")
    chosen = parser.parse_args().names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}")
    hold_libraries_to_one_thread()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in chosen:
        for table in importlib.import_module(f"benchmarks.{name}").run():
            print(f"\n{as_text(table)}", flush=True)


if __name__ == "__main__":
    main()
