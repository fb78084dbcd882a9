// The table of the library that the hosts are linked into.
#include <algorithm>
#include <iterator>

#include "call.h"

namespace oneop::hosts {

const OneopTable& library() {
  const OneopTable& table = *oneop_table();
  if (table.error != nullptr) throw std::runtime_error(table.error);
  return table;
}

std::vector<const OneopSignature*> forward_operators() {
  const OneopTable& table = library();
  std::vector<const OneopSignature*> found;
  std::copy_if(table.operators, table.operators + table.operator_count, std::back_inserter(found),
               [](const OneopSignature* op) { return !is_derivative(*op); });
  return found;
}

const OneopTable& table_of(const OneopSignature& /*op*/) { return library(); }

}  // namespace oneop::hosts
