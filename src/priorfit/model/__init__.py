"""A fitted regression's state, and how a user's arguments become one."""
