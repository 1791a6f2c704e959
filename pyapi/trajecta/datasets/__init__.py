"""Example cohorts: one real, the others simulated."""

import lazy_loader

# Loaded on first use, since some are simulated by a family's models.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
