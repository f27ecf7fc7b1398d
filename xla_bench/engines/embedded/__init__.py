"""The embedded engine: the XLA inside jaxlib, in a worker process."""
