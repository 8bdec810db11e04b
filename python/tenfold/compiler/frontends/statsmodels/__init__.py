"""Reads the fitted regressions of statsmodels."""
