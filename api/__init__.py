"""Aionis learns from logged outcomes which tool, pipeline or model works for a task."""
