"""Inert records that pass between simulation and theory: what an estimator claims, and a problem's facts.

Arrays of data sets have the leading axes (designs, responses). A fixed design is one design with many
responses, a random one many designs with one response each. Coefficient vectors β are [intercept, θ].
"""

from biasvar._claims.estimators import (
    AffineValues,
    Claim,
    ComponentsClaim,
    DescentClaim,
    FlowClaim,
    GeneralisedClaim,
    Kernel,
    KernelClaim,
    LiuClaim,
    NeighborsClaim,
    PenaltyUnit,
    RidgeClaim,
    SmootherClaim,
    SplineClaim,
    Statement,
    TikhonovClaim,
    WeightsClaim,
)
from biasvar._claims.facts import (
    Conditions,
    Constant,
    Facts,
    GaussianRows,
    Known,
    NoiseFacts,
    Points,
    RandomRows,
    TestPoints,
    TrueCoefficients,
    TruePoints,
)

__all__ = [
    "AffineValues",
    "Claim",
    "ComponentsClaim",
    "Conditions",
    "Constant",
    "DescentClaim",
    "Facts",
    "FlowClaim",
    "GaussianRows",
    "GeneralisedClaim",
    "Kernel",
    "KernelClaim",
    "Known",
    "LiuClaim",
    "NeighborsClaim",
    "NoiseFacts",
    "PenaltyUnit",
    "Points",
    "RandomRows",
    "RidgeClaim",
    "SmootherClaim",
    "SplineClaim",
    "Statement",
    "TestPoints",
    "TikhonovClaim",
    "TrueCoefficients",
    "TruePoints",
    "WeightsClaim",
]
