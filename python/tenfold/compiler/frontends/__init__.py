"""Readers of a user's model. Each yields a graph and the client's steps, and no more."""
