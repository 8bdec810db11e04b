"""The release of TenSEAL whose interface this package has."""

__all__ = ["__version__"]

__version__ = "0.3.18"
