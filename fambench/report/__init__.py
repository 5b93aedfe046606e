"""Tables, figures and pages, built from saved records alone."""
