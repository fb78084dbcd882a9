# The JAX host.
# The header is an old release's, so that the host cannot use anything newer.
oneop_host(jax
  SOURCES handler.cc
  EXPORTS oneop_xla_cpu oneop_xla_cuda oneop_xla_cuda_capturable
  HEADER xla/ffi/api/c_api.h MATCHING XLA_FFI_ThreadPool_NumThreads
  PACKAGE "jaxlib 0.4.38 cpu*" KEEP lib/*/site-packages/jaxlib/include/xla/ffi/api/c_api.h)
