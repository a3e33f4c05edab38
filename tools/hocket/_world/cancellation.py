"""`--faults cancel`: a caller gives up, at any checkpoint of a `hocket.cancellable` block."""

from hocket._engine import Part

CANCEL = "cancel"
PART = Part()
PART.fault = CANCEL
