"""Turns rows of outside formats into events."""
