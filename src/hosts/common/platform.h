// What is particular to Linux and ELF at run time. The link's share is in cmake/.
#pragma once

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace oneop::hosts {

// A library that the process has loaded already, or null. This never loads one.
inline void* find_loaded(const char* soname) { return dlopen(soname, RTLD_NOW | RTLD_NOLOAD); }

inline void* whole_process() { return RTLD_DEFAULT; }

template <class Function>
bool find_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// Faulting in a fresh large output 4 KiB at a time can take longer than computing it.
inline void prefer_huge_pages(void* data, int64_t bytes) {
  if (bytes < int64_t{4} << 20) return;
  const auto page = static_cast<uintptr_t>(getpagesize());
  const uintptr_t skip = -reinterpret_cast<uintptr_t>(data) % page;
  madvise(static_cast<char*>(data) + skip, (static_cast<uintptr_t>(bytes) - skip) / page * page,
          MADV_HUGEPAGE);
}

}  // namespace oneop::hosts
