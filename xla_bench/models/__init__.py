"""Llama, written in JAX. Only the worker loads it, under any interpreter, so it imports only numpy and jax."""
