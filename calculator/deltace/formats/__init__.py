"""Readers of other codes' potential files."""
