"""The pass that replaces activations with polynomials, and judges the result."""
