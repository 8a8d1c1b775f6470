"""The numerical search for a mode, for every group at once. It needs only values of the objective."""
