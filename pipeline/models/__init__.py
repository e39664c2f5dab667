"""Networks: their interface, normalisers, encoders, memory cores and action distributions."""
