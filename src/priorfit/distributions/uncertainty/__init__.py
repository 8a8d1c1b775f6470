"""The rest of the posterior, or of the likelihood, for every group at once."""
