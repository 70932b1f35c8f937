"""Smoothers that see the inputs and have no coefficients: kernel ridge, nearest neighbours and the spline."""
