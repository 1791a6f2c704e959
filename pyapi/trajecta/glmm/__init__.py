"""The multivariate generalised linear mixed model."""
