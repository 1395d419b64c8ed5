"""The two kinds of work. Stored files and the command name a kind; everything else holds its `Kind`."""

from echotrack.kinds.fetal import Fetal
from echotrack.kinds.kind import Kind
from echotrack.kinds.tee import Tee

FETAL, TEE = Fetal(), Tee()
KINDS: dict[str, Kind] = {kind.name: kind for kind in (FETAL, TEE)}
