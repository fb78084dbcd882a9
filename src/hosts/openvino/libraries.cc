// The oneop libraries that the bridge has opened.
#include "libraries.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <openvino/core/except.hpp>

#include "../common/call.h"
#include "../common/platform.h"
#include "extension.h"

namespace oneop::hosts {
namespace {

std::mutex mutex;
std::map<std::string, const OneopTable*> by_name;
// This keeps replaced libraries too, since a compiled model goes on running the one that it had.
std::map<const OneopSignature*, const OneopTable*> by_operator;

void add(const char* path) {
  void* handle = dlopen(path, RTLD_NOW);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  decltype(&oneop_table) entry = nullptr;
  if (!find_symbol(handle, "oneop_table", entry)) {
    const bool old = dlsym(handle, "oneop_library") != nullptr;
    throw std::runtime_error(
        text(path, old ? ": oneop 0.1 built this: rebuild it with `oneop build`"
                       : ": not a oneop library"));
  }
  const OneopTable* table = entry();
  if (table->error != nullptr) throw std::runtime_error(table->error);
  const std::lock_guard<std::mutex> lock(mutex);
  by_name[table->name] = table;
  for (int i = 0; i < table->operator_count; ++i) by_operator[table->operators[i]] = table;
}

}  // namespace

const OneopTable& table_of(const OneopSignature& op) {
  const std::lock_guard<std::mutex> lock(mutex);
  return *by_operator.at(&op);
}

std::vector<const OneopTable*> openvino::libraries() {
  const std::lock_guard<std::mutex> lock(mutex);
  std::vector<const OneopTable*> tables;
  tables.reserve(by_name.size());
  for (const auto& entry : by_name) tables.push_back(entry.second);
  return tables;
}

const OneopTable& openvino::find_library(const std::string& name) {
  const std::lock_guard<std::mutex> lock(mutex);
  const auto found = by_name.find(name);
  OPENVINO_ASSERT(found != by_name.end(), "the model needs the oneop library '", name,
                  "': give it to oneop.openvino.extension() or oneop_openvino_add()");
  return *found->second;
}

}  // namespace oneop::hosts

ONEOP_EXPORT const char* oneop_openvino_add(const char* path) {
  thread_local std::string reason;
  try {
    oneop::hosts::add(path);
    return nullptr;
  } catch (const std::exception& problem) {
    reason = problem.what();
    return reason.c_str();
  }
}
