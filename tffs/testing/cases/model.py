"""Random sequences of operations, against a reference model."""
