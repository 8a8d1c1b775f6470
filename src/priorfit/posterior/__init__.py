"""Numerical tools for a posterior or a profile likelihood. They know no kind of model."""
