"""What deltace raises on bad input."""


class DeltaceError(ValueError):
    """Base of all the errors below; raised itself for bad options."""


class ModelError(DeltaceError):
    """A model, or its file, cannot be used."""


class StructureError(DeltaceError):
    """A structure cannot be evaluated."""


class DataError(DeltaceError):
    """Training or test data cannot be used."""
