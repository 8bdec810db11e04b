"""The passes from a graph to a program. `compiler/pipeline.py` calls them in order."""
