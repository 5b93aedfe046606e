"""Where the time of a call goes, what binds it, and what other spellings would save."""
