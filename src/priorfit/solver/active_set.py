"""The Newton step under corners (a lasso's kinks, or bounds): exact, by an active-set method on one Cholesky factor."""

from typing import NamedTuple

import numpy as np

from priorfit.arrays import Floats, Integers, Mask
from priorfit.objective.penalty import Corners
from priorfit.solver.face import Face
from priorfit.solver.secants import Secants


class _Pieces(NamedTuple):
    """The stretch between corners on which each coefficient is, and the corner term's slope there."""

    low: Floats
    high: Floats
    slope: Floats


class ActiveSet:
    """Minimises `gradient' d + d' curvature d / 2 + corners(coef + d)`, starting from the last call's face."""

    def __init__(self, curvature: Floats, corners: Corners, face: Face | None = None) -> None:
        self.curvature, self.corners, self.face = curvature, corners, face or Face.empty()
        diagonal = curvature.diagonal()
        self._sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1e-300))
        self._secants, self._slopes = Secants(), np.empty(0)

    def step(self, coef: Floats, gradient: Floats, learn: bool) -> Floats:
        """With `learn`, gradients seen on the same face correct a curvature that is out of date."""
        point, pull, is_solved, stalls = coef.copy(), gradient, False, 0
        for attempt in range(50 + 10 * len(coef)):
            descent, pinned = self.corners.descent(point, pull), self.corners.pinned(point)
            if (leaving := pinned[self.face.members]).any():
                self.face = self.face.without(leaving)
            if is_solved:
                self._nudge_strays(point, descent, pinned)
            entering = self._entering(descent, pinned, pull, is_solved)
            if (is_solved and not len(entering)) or stalls > 3:
                break
            if len(entering):
                self.face = self.face.joined(self.curvature, entering, insist=is_solved)
            pieces = self._pieces(point, descent)
            if learn and not attempt and (step := self._corrected(coef, gradient, pieces, len(entering))) is not None:
                return step
            before = point.copy()
            self._solve_on_face(point, descent, pieces)
            pull, is_solved = gradient + self.curvature @ (point - coef), True
            stalls += np.array_equal(before, point)
        return point - coef

    def _nudge_strays(self, point: Floats, descent: Floats, pinned: Mask) -> None:
        """Push toward its kink any coefficient that is off it, yet left out as a copy of some in the face."""
        if np.count_nonzero(pinned) + len(self.face.members) < len(point):
            strays = np.setdiff1d(np.flatnonzero(~pinned), self.face.members)
            descent[strays] -= 1e-8 * (self.corners.rate * np.sign(point - self.corners.centre))[strays]

    def _entering(self, descent: Floats, pinned: Mask, pull: Floats, is_solved: bool) -> Integers:
        """Return the coefficients outside the face that are off a corner or pushed off one, the most pushed first."""
        outside = np.abs(descent) > 1e-9 * np.abs(pull)
        if is_solved:  # what is left on the face is rounding, and a copy of one of its columns has as much
            outside &= np.abs(descent) > 10 * self._sizes * np.abs(descent / self._sizes)[self.face.members].max(
                initial=0
            )
        outside |= ~pinned
        outside[self.face.members] = False
        columns = np.flatnonzero(outside)
        push = np.where(pinned[columns], np.abs(descent[columns]) / self._sizes[columns], np.inf)
        most = np.count_nonzero(push == np.inf) + max(10, len(self.face.members) // 3)
        return columns[np.argsort(-push, kind="stable")[:most]]

    def _pieces(self, point: Floats, descent: Floats) -> _Pieces:
        rate, centre, lower, upper = self.corners
        is_above, has_kink = np.where(point == centre, descent > 0, point > centre), rate > 0
        low = np.where(has_kink & is_above, np.maximum(lower, centre), lower)
        high = np.where(has_kink & ~is_above, np.minimum(upper, centre), upper)
        return _Pieces(low, high, np.where(is_above, rate, -rate))

    def _corrected(self, coef: Floats, gradient: Floats, pieces: _Pieces, entered: int) -> Floats | None:
        members = self.face.members
        if entered or not np.array_equal(pieces.slope[members], self._slopes):
            self._secants, self._slopes = Secants(), pieces.slope[members]
        step = np.zeros(len(coef))
        step[members] = self._secants.step(coef[members], gradient[members] + self._slopes, self.face.solve)
        is_inside = (pieces.low <= coef + step) & (coef + step <= pieces.high)
        return step if not entered and self._secants.has_learned and is_inside.all() else None

    def _solve_on_face(self, point: Floats, descent: Floats, pieces: _Pieces) -> None:
        """Move `point` to the minimum on the face, dropping the members that meet a corner on the way."""
        members = self.face.members
        pull = descent[members]
        while len(members):
            here, low, high = point[members], pieces.low[members], pieces.high[members]
            move = self.face.solve(pull)
            room = np.where(move > 0, high - here, low - here) / move
            room[move == 0] = np.inf
            if not room.min() < 1:
                point[members] = np.clip(here + move, low, high)
                return
            length = self._length(pull, move, room) if room.min() > 0 else 0.0
            leaving = room <= length
            point[members] = np.where(leaving, np.where(move > 0, high, low), np.clip(here + length * move, low, high))
            if length:
                pull = pull - self.face.times(point[members] - here)
            self.face, pull = self.face.without(leaving), pull[~leaving]
            members = self.face.members

    def _length(self, pull: Floats, move: Floats, room: Floats) -> float:
        """Go past the first corner, stopping each member at its own, if that does better than stopping there."""
        first = float(room.min())
        gain = first * (1 - first / 2) * (pull @ move)
        if np.count_nonzero(room < 1) > 1:
            for length in (1.0, float(np.median(room[room < 1]))):
                taken = move * np.minimum(room, length)
                if pull @ taken - self.face.square(taken) / 2 > gain:
                    return length
        return first
