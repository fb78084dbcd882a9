// What differs between Linux, Windows and macOS at run time. The link's share is in cmake/.
#pragma once

#include <cstdint>

namespace oneop::hosts {

// The argument for the system that this is compiled for.
template <class T>
constexpr T by_system([[maybe_unused]] T on_linux, [[maybe_unused]] T on_macos,
                      [[maybe_unused]] T on_windows) {
#if defined(_WIN32)
  return on_windows;
#elif defined(__APPLE__)
  return on_macos;
#else
  return on_linux;
#endif
}

// Whether this library uses the very C++ library that the system's other programs do. Otherwise
// it carries its own, and neither an exception nor a standard class may pass between the two.
#if defined(__GLIBCXX__) && defined(__linux__)
constexpr bool kSharesCxxLibrary = true;
#else
constexpr bool kSharesCxxLibrary = false;
#endif

// A library that the process has loaded already, or null. This never loads one. `name` has neither
// the system's prefix nor its suffix: "torch_cpu" finds libtorch_cpu.so or torch_cpu.dll.
void* find_loaded(const char* name);

void* whole_process();

// Looks in `library`, and then in those that it needs. Null if there is none.
void* address_of(void* library, const char* name);

template <class Pointer>
bool find_symbol(void* library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(address_of(library, name));
  return pointer != nullptr;
}

// Faulting in a fresh large output 4 KiB at a time can take longer than computing it.
void prefer_huge_pages(void* data, int64_t bytes);

// Has each child of fork() call `reset` first, on the systems that fork.
void after_fork(void (*reset)());

// Runtimes keep pointers into this library, even after they have closed it.
void stay_loaded();

}  // namespace oneop::hosts

// Calls a function as the library loads, after the constructors of every operator's source. Linux
// runs constructors in the order of linking, where the hosts come last. Windows runs them
// backwards, but calls DllMain after them all. On macOS, link.cmake adds the last constructor.
#ifdef _WIN32
#define ONEOP_ON_LOAD(function)                                                      \
  extern "C" int DllMain(void* /*module*/, unsigned long reason, void* /*unused*/) { \
    if (reason == 1) function(); /* DLL_PROCESS_ATTACH */                            \
    return 1;                                                                        \
  }
#elif defined(__APPLE__)
#define ONEOP_ON_LOAD(function) \
  extern "C" void oneop_on_load() { function(); }
#else
#define ONEOP_ON_LOAD(function) \
  __attribute__((constructor)) static void oneop_on_load() { function(); }
#endif
