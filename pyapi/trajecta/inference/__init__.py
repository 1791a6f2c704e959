"""What models share: families, sampling to convergence, summaries and forecasts."""
