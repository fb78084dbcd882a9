/* Stands between zig.exe and Wine's ntdll, which lacks some things that Windows 10 has. */
#include <stdint.h>

enum { kInvalidParameter = (int32_t)0xC000000D, kDispositionEx = 64, kRenameEx = 65 };

/* NOLINTBEGIN(readability-identifier-naming): they are ntdll's */
int32_t NtSetInformationFile(void* file, void* status, void* data, uint32_t size, int32_t kind);
int32_t NtQueryInformationFile(void* file, void* status, void* data, uint32_t size, int32_t kind);
int32_t NtOpenFile(void** file, uint32_t access, void* name, void* status, uint32_t sharing,
                   uint32_t options);
int32_t NtClose(void* file);
/* NOLINTEND(readability-identifier-naming) */

/* Wine's own overlooks the folder that a name is relative to. */
int32_t query_attributes(void* name, void* found) {
  enum { kReadAttributes = 0x80, kShareAll = 7, kBasicInformation = 4, kBasicSize = 40 };
  void *file, *status[2];
  int32_t result = NtOpenFile(&file, kReadAttributes, name, status, kShareAll, 0);
  if (result != 0) return result;
  result = NtQueryInformationFile(file, status, found, kBasicSize, kBasicInformation);
  NtClose(file);
  return result;
}

/* Told this, Zig falls back on the older way to delete or rename. */
int32_t set_information(void* file, void* status, void* data, uint32_t size, int32_t kind) {
  if (kind == kDispositionEx || kind == kRenameEx) return kInvalidParameter;
  return NtSetInformationFile(file, status, data, size, kind);
}

/* For locking and unlocking. The tests run one build at a time, so Zig's cache needs neither. */
int32_t succeed(void) { return 0; }
