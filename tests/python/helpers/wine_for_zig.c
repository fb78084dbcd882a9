/* Stands between zig.exe and Wine's ntdll, which lacks two things that Windows 10 has. */
#include <stdint.h>

enum { kInvalidParameter = (int32_t)0xC000000D, kDispositionEx = 64, kRenameEx = 65 };

/* NOLINTNEXTLINE(readability-identifier-naming): it is ntdll's */
int32_t NtSetInformationFile(void* file, void* status, void* data, uint32_t size, int32_t kind);

/* Told this, Zig falls back on the older way to delete or rename. */
int32_t set_information(void* file, void* status, void* data, uint32_t size, int32_t kind) {
  if (kind == kDispositionEx || kind == kRenameEx) return kInvalidParameter;
  return NtSetInformationFile(file, status, data, size, kind);
}

/* For locking and unlocking. The tests run one build at a time, so Zig's cache needs neither. */
int32_t succeed(void) { return 0; }
