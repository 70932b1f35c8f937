"""What an estimator may say of itself besides an affine claim."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, eq=False)
class Statement:
    """Plain data, from which theory may know further exact values, or which a check may hold the fits to."""


@dataclass(frozen=True, kw_only=True, eq=False)
class WrittenClaim(Statement):
    """The claim of outside code as its user wrote it, for a failed check to repeat."""

    text: str
