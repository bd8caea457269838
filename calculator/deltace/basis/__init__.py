"""What a model is made of: radial tables, couplings, and invariants in factored form."""
