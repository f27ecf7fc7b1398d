"""The Llama benchmark: which cases to run, whether they fit, and what their times mean. It never imports jax."""
