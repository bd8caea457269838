"""Fitting dipoles, Born charges and polarizabilities. docs/response.md describes the method."""
