// What differs between Linux, Windows and macOS at run time.
#include "platform.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <vector>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
// This one needs the other first.
#include <psapi.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

namespace oneop::hosts {

#ifdef _WIN32

void* find_loaded(const char* name) {
  return GetModuleHandleA((std::string(name) + ".dll").c_str());
}

void* whole_process() { return GetModuleHandleA(nullptr); }

// Windows searches one module at a time, and does not say which others it needs. So try them all.
void* address_of(void* library, const char* name) {
  if (const FARPROC found = GetProcAddress(static_cast<HMODULE>(library), name)) {
    return reinterpret_cast<void*>(found);
  }
  std::vector<HMODULE> modules(4096);
  DWORD bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), modules.data(),
                        static_cast<DWORD>(modules.size() * sizeof(HMODULE)), &bytes);
  modules.resize(std::min(modules.size(), bytes / sizeof(HMODULE)));
  for (const HMODULE module : modules) {
    if (const FARPROC found = GetProcAddress(module, name)) return reinterpret_cast<void*>(found);
  }
  return nullptr;
}

void after_fork(void (* /*reset*/)()) {}

void stay_loaded() {
  HMODULE own = nullptr;
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const char*>(&stay_loaded), &own);
}

#else

void* whole_process() { return RTLD_DEFAULT; }

void* address_of(void* library, const char* name) { return dlsym(library, name); }

void after_fork(void (*reset)()) { pthread_atfork(nullptr, nullptr, reset); }

#ifdef __APPLE__

// The loader knows a library only by its whole path.
void* find_loaded(const char* name) {
  const std::string wanted = "/lib" + std::string(name) + ".dylib";
  for (uint32_t i = 0; const char* path = _dyld_get_image_name(i); ++i) {
    const char* file = std::strrchr(path, '/');
    if (file != nullptr && file == wanted) return dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  }
  return nullptr;
}

void stay_loaded() {
  Dl_info own;
  if (dladdr(reinterpret_cast<void*>(&stay_loaded), &own) != 0) {
    dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

#else

void* find_loaded(const char* name) {
  return dlopen(("lib" + std::string(name) + ".so").c_str(), RTLD_NOW | RTLD_NOLOAD);
}

void stay_loaded() {}  // the link's -z nodelete sees to it

#endif
#endif

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < int64_t{4} << 20) return;
  const auto page = static_cast<uintptr_t>(getpagesize());
  const uintptr_t skip = -reinterpret_cast<uintptr_t>(data) % page;
  madvise(static_cast<char*>(data) + skip, (static_cast<uintptr_t>(bytes) - skip) / page * page,
          MADV_HUGEPAGE);
#endif
}

}  // namespace oneop::hosts

#ifdef __APPLE__

// Zig's own are exported, and the loader would swap them for the system's, whose std::bad_alloc
// this library cannot catch. These are hidden. Like the system's, they take memory from malloc.
void* operator new(size_t bytes, std::align_val_t to) {
  if (void* memory = operator new(bytes, to, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void* operator new[](size_t bytes) { return operator new(bytes); }
void* operator new[](size_t bytes, std::align_val_t to) { return operator new(bytes, to); }

// With any left out, the linker would take Zig's file of them all, and export ours.
void* operator new(size_t bytes, std::align_val_t to, const std::nothrow_t&) noexcept {
  void* memory = nullptr;
  const size_t multiple = std::max(static_cast<size_t>(to), sizeof memory);
  return posix_memalign(&memory, multiple, std::max<size_t>(bytes, 1)) == 0 ? memory : nullptr;
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return std::malloc(std::max<size_t>(bytes, 1));
}
void* operator new[](size_t bytes, std::align_val_t to, const std::nothrow_t&) noexcept {
  return operator new(bytes, to, std::nothrow);
}
void* operator new[](size_t bytes, const std::nothrow_t&) noexcept {
  return operator new(bytes, std::nothrow);
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t) noexcept { std::free(memory); }
void operator delete[](void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

#endif
