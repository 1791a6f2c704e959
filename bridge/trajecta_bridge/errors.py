"""The errors that the bridge raises."""


class BridgeError(RuntimeError):
    """Base of every error that the bridge raises on purpose."""


class RError(BridgeError):
    """R code raised an error, or returned something that cannot be sent back."""


class WorkerError(BridgeError):
    """The process that runs R did not start, died or hung."""
