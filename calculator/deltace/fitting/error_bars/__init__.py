"""What a fit stores of its own errors: limits, a calibrated committee, and the posterior."""

from deltace.fitting.error_bars.assembly import uncertainty_of

__all__ = ["uncertainty_of"]
