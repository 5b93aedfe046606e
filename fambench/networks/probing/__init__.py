"""Finding out what a network does, by running a copy of it on shapes alone."""
