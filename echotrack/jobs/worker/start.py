"""Starts the worker: `python start.py EXCHANGE_FOLDER PRIVATE_PACKAGES_FOLDER KIND`.

Slicer gives a child process neither the extension's folder nor a known order of PYTHONPATH, so both are set here.
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    exchange, private_packages, kind = sys.argv[1:]
    own_folder = Path(__file__).absolute().parent
    others = [entry for entry in sys.path if Path(entry).resolve() != own_folder.resolve()]
    sys.path[:] = [private_packages, str(own_folder.parents[2]), *others]

    from echotrack.jobs.worker.server import serve

    serve(Path(exchange), kind)
