"""What only lung CT has: lung masks, the shape prior and the phantom."""
