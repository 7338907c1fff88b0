"""Sessions as figures, for the command line and the screen."""
