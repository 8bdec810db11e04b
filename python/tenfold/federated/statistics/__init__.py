"""Statistics of rows that several parties hold, from exact sums of whole numbers."""
