"""The front end for PyTorch modules."""
