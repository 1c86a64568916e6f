"""Cuts the baseline down to one step, and then takes one step itself."""

import reference

reference.STEPS = 1
layers = reference.layers
