"""Files, errors, units, locks, git and HTTP. What `configure.py` imports from here uses no package."""
