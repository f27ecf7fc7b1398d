"""The child process of the embedded engine.

It imports only the standard library, numpy, jax and the text parser in hlo/, so that it runs under any Python from 3.10
that has jax 0.4.30 or later.
"""
