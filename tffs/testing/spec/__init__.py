"""What the cases are written with: their catalog, the rules that they quote, and a reference model."""
