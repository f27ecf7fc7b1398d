"""What this host has. `configure.py` imports parts of this on a bare python3."""
