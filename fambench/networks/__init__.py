"""Networks, the sites at which they take attention blocks, and how blocks get there."""
