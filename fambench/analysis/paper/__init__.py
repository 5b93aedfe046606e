"""The FAM paper: what it printed, the audit of its tables, and its claims."""
