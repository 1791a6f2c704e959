"""Multiple imputation."""

from trajecta.imputation.linear import impute_block

__all__ = ["impute_block"]
