"""From a suite to a plan of cells, and from cells to records on disk."""
