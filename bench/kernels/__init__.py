"""Suites of single kernels, called through the public C interface. Modules that start with _ are their helpers."""
