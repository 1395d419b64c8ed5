"""Lets a recording that is dropped on Slicer's window, or added with Add Data, open in a module."""

from pathlib import Path
from typing import Any, ClassVar

import slicer
import vtk
from slicer.i18n import tr as _

from echotrack.errors import Cancelled, InputError

# Slicer's own readers bid from 0.5 up. The highest bid is the default, and any above 0 is offered.
DEFAULT, OFFERED, NOT_READ = 0.75, 0.3, 0.0


class FileReader:
    """Slicer looks for a class `<module>FileReader`, and makes one at start-up. Formats load only when asked about."""

    module: ClassVar[str]
    takes_volumes: ClassVar[bool]

    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return str(_("EchoTrack: 4D TEE") if self.takes_volumes else _("EchoTrack: fetal cine"))

    def fileType(self) -> str:
        return f"{self.module}Recording"

    def extensions(self) -> list[str]:
        from echotrack.io.formats.catalogue import SUFFIXES

        patterns = " ".join(f"*{suffix}" for suffix in SUFFIXES)
        return [_("Ultrasound recording") + f" ({patterns})"]

    def canLoadFileConfidence(self, filePath: str) -> float:
        """The default for what Slicer cannot open, or opens without its times: videos and ultrasound DICOM loops."""
        from echotrack.io.formats import base, catalogue, dicom, video

        path = Path(filePath)
        try:
            found = catalogue.sniff(path) if path.is_file() else None
            if found is None or (self.takes_volumes and found.read_volumes is base.refuse_as_2d):
                return NOT_READ
            if found is dicom.FORMAT:
                return self._bid_for_dicom(path)
        except InputError:
            return NOT_READ
        return DEFAULT if found is video.FORMAT or path.suffix.lower() == ".gif" else OFFERED

    def load(self, properties: dict[str, Any]) -> bool:
        from echotrack.jobs.worker.client import WorkerError
        from echotrack.panel.dialogs import in_words

        slicer.util.selectModule(self.module)
        logic = slicer.util.getModuleLogic(self.module)
        try:
            browser = logic.open(properties["fileName"])
        except Cancelled:
            return False
        except (InputError, WorkerError) as error:
            self.parent.userMessages().AddMessage(vtk.vtkCommand.ErrorEvent, in_words(error))
            return False
        self.parent.loadedNodes = [logic.reading.images.GetID(), browser.GetID()]
        return True

    def _bid_for_dicom(self, path: Path) -> float:
        import pydicom

        from echotrack.io.formats import dicom
        from echotrack.io.limits import decoding

        with decoding(path):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            holds_volumes = dicom.QLAB_SLICES in header or header.get("SOPClassUID") == dicom.ENHANCED_US_VOLUME
            if header.get("Modality") != "US":
                return NOT_READ
            is_loop = holds_volumes or int(header.get("NumberOfFrames") or 1) > 1
        return DEFAULT if is_loop and holds_volumes == self.takes_volumes else OFFERED
