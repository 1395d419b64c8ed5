"""Coverage-guided fuzzing of the parsers that are ours. Anything but a result or an `InputError` is a finding.

From Testing/, with `pip install atheris`: `python io/fuzz.py -max_total_time=300 -timeout=10`
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent))

with atheris.instrument_imports(include=["echotrack", "nrrd"]):
    from parser_inputs import NAMES, read_or_refuse, well_formed

    import echotrack.io.formats.dicom
    import echotrack.io.formats.metaimage
    import echotrack.io.formats.nifti
    import echotrack.io.formats.nrrd_files  # noqa: F401


def main():
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for number, content in enumerate(well_formed(Path(scratch)).values()):
            (corpus / str(number)).write_bytes(bytes([number]) + content)

        def one_input(data):
            if data:
                read_or_refuse(Path(scratch, NAMES[data[0] % len(NAMES)]), data[1:])

        atheris.Setup([*sys.argv, str(corpus)], one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
