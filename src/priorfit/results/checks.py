"""What a fitted regression reports of how well it would predict."""

from priorfit.results.estimates import Estimates


class Checks(Estimates):
    pass
