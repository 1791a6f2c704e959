"""Model and forecast disease progression from patient visits."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported on first use, so that importing trajecta
# does not import pandas, numba or matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
