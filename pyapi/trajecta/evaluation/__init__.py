"""Cross-validated comparison of forecasts."""
