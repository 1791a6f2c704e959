"""From phone recordings to a severity score, and the evidence that it is valid."""

import lazy_loader

# Loaded on first use, so that scoring a table does not import the signal processing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
