"""What the client computes in the clear from a model's integer inputs, before it encrypts."""
