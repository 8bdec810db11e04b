"""The front end for Python functions of encrypted arrays."""
