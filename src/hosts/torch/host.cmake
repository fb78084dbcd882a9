# The PyTorch host.
# The headers are the oldest supported release's, so that the host cannot use anything newer.
oneop_host(torch
  SOURCES api.cc conventions.cc direct.cc kernel.cc no_gradient.cc register.cc shortcut.cc
  EXPORTS oneop_register_torch oneop_torch_direct oneop_torch_shortcut oneop_torch_last_refusal
          oneop_torch_check_overlap oneop_torch_yield_autograd oneop_unregister_torch
  HEADER torch/csrc/stable/c/shim.h MATCHING torch_parallel_for
  PACKAGE "libtorch 2.10.* cpu_generic*"
  KEEP include/torch/csrc/stable include/torch/csrc/inductor/aoti_torch/c include/torch/headeronly)
