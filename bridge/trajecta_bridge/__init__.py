"""Calls R."""
