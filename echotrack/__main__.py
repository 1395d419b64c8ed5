"""`python -m echotrack`."""

import sys

from echotrack.cli import main

if __name__ == "__main__":
    sys.exit(main())
