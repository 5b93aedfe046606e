"""Clocks, interleaved sampling, peak memory and the machine's ceilings."""
