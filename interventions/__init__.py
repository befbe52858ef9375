"""Failure traces, their clusters, and the fixes that clusters propose."""
