"""Jobs: runs that write to a file, survive a kill and resume."""
