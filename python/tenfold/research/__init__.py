"""Published schemes that encrypt from a reusable cache, for study and comparison.

They leak their plaintexts: `tenfold.research.attacks` shows how. Never use them on real data.
"""

from . import attacks
from .nemesis import Nemesis
from .radix import Chem, Rache, RachePlus
from .testbed import Ciphertexts

__all__ = ["Chem", "Ciphertexts", "Nemesis", "Rache", "RachePlus", "attacks"]
