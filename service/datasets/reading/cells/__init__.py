"""From a column of cells to numbers or times."""
