import os
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ECHOTRACK_DATA")
    if not folder:
        pytest.skip("needs real ultrasound: set ECHOTRACK_DATA to the folder that docs/data.md describes")
    return Path(folder)
