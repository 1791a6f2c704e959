"""Call R functions on arrays, in worker processes that can fail without harming the caller."""

from trajecta_bridge.calls import Reply, call
from trajecta_bridge.errors import BridgeError, RError, WorkerError
from trajecta_bridge.installation import RStatus, own_library, package_version, run_script, status
from trajecta_bridge.values import Value

__all__ = [
    "BridgeError",
    "RError",
    "RStatus",
    "Reply",
    "Value",
    "WorkerError",
    "call",
    "own_library",
    "package_version",
    "run_script",
    "status",
]
