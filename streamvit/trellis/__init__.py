"""A model bound to a source: what decoders and smoothers ask of kernels."""
