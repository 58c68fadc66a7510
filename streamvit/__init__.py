"""Exact, resumable hidden Markov model decoding for sequences too big for memory.

    import streamvit as sv

    model = sv.load_model("gc.json")
    log_prob, path = sv.decode(model, sv.open("hg38.fa")["chr1"])

The public names are listed in __init__.pyi. Each is imported when first used, so that start-up is quick.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
