"""Checking a table of visits, and turning its columns into model terms."""
