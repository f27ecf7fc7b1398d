"""Llama, written in JAX. The worker loads it, under any interpreter, so it imports only numpy and jax."""
