"""Updating a published prediction model with a cohort that has new predictors."""
