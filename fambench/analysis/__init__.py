"""Conclusions drawn from saved records: intervals, verdicts, claims and the gate."""
