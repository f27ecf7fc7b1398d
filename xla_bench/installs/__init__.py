"""Packages that only some commands need. A clone imports this on a bare python3."""

from xla_bench.installs.extras import has_extra, require_extra

__all__ = ["has_extra", "require_extra"]
