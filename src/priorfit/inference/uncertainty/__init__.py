"""A regression's posterior and profile likelihood. `posterior.posterior_of` chooses the method."""
