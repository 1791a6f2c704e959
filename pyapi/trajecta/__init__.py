"""Model and forecast disease progression from patient visits."""
