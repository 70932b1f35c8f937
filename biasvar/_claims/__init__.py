"""Plain records that pass between simulation and theory, which share no numerical code.

`estimators` has what an estimator says of itself, and `facts` what theory is told of a problem and gives back.

Arrays of data sets have the leading axes (designs, responses). A fixed design is one design with many
responses, a random one many designs with one response each. Coefficient vectors β are [intercept, θ].
"""
