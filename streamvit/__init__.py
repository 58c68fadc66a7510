"""Exact, resumable hidden Markov model decoding for sequences too big for memory."""
