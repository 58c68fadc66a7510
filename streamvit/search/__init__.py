"""Finding the stretch of a sequence that matches a model best per symbol."""

from streamvit.search.iterative import Match, NoMatch, find

__all__ = ["Match", "NoMatch", "find"]
