"""Figures. Each function returns a matplotlib Figure."""

from trajecta.plots.estimates import forest, trace
from trajecta.plots.patients import forecast, spaghetti

__all__ = ["forecast", "forest", "spaghetti", "trace"]
