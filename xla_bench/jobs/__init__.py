"""Jobs: a program, and the setup to run it in."""
