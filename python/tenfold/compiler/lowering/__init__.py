"""How values lie in slots, and how trees, maxima and comparisons become arithmetic."""
