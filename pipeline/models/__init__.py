"""The network: normalisers, encoders, recurrent core and action distribution."""
