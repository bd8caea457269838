"""i-PI's own factors to atomic units, so that it prints the very numbers that the model gave."""

from ipi.utils.units import unit_to_internal

ANGSTROM: float = unit_to_internal("length", "angstrom", 1.0)
ELECTRONVOLT: float = unit_to_internal("energy", "electronvolt", 1.0)
