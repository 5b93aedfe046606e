"""The shipped suites, installed as fambench.suites."""
