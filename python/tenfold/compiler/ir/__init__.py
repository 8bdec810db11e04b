"""The intermediate representation: the graph, and the symbolic tensors that build it."""
