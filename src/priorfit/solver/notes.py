"""What a user should know of how a mode lies."""

from priorfit.solver.mode import Mode
from priorfit.solver.problem import Problem


def mode_notes(problem: Problem, mode: Mode, dispersion: float) -> list[str]:
    notes = []
    if mode.on_boundary:
        notes.append(
            f"The mode is on the boundary of what the {mode.loss.family.link.name} link allows: some fitted means are "
            "at their limit, and the standard errors and Wald intervals cannot be relied on."
        )
    return notes
