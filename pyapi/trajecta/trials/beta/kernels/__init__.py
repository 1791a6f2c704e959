"""The log posterior, its gradient, and a trajectory through it.

Each patient's two effects, and each study's six, are written as a conditional mean plus a
conditional SD times a coordinate, both under a Gaussian stand-in for the likelihood. So the
coordinates are nearly standard normal whatever the population's parameters are, which then move as
if the effects were integrated out. The density is the exact one, with the Jacobian.
"""
