"""What is computed from a fitted regression: scores, standard errors, intervals and predictions."""
