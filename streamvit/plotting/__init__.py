"""Pictures of results, streamed and binned to the picture's width."""

from streamvit.plotting.picture import plot

__all__ = ["plot"]
