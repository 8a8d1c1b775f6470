"""Families and links: a row's loss and its derivatives in the linear predictor. They know no columns or priors."""
