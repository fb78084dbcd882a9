"""The built-in operators, as JAX functions. jax.pyi has their signatures."""

from oneop import _library

_library.publish(_library._builtin_library("jax"), __name__)
