"""Likelihoods, posteriors and training. Like decoders, these runs keep all their progress in `state`."""
