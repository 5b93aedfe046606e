"""What a report says: its sentences, tables and pictures."""
