"""Groups that share a conjugate prior, which is learned from them."""
