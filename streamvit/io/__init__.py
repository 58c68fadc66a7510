"""Sources of observations and sinks for results, one file per format."""
