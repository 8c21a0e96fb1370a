"""The errors of the loss's own model, and what every kind of error offers."""

from lineal.losses.squared import Loss, Minimum
from lineal.parts import Part
from lineal.results.records import Errors


class Covariance(Part):
    takes_counts = True  # whether a repeated row can be given once, with its count

    def errors(self, loss: Loss, minimum: Minimum) -> Errors | None:
        """None leaves those of the solution: σ²(XᵀWX)⁻¹ for least squares."""
        return minimum.errors()

    def heading(self, errors: Errors) -> list[str]:
        """Its line at the top of a summary."""
        return []
