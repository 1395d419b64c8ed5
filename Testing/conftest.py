import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ECHOTRACK_DATA")
    if not folder:
        pytest.skip("needs real ultrasound: set ECHOTRACK_DATA to the folder that docs/data.md describes")
    return Path(folder)
