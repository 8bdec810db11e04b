"""Models of tables, whichever library made them: their features, affine maps and trees."""
