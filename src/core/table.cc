// Builds the C table from the registered operators. Exceptions stop here.
#include <oneop/cpu.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <new>

#include "core.h"

namespace oneop {
namespace {

using detail::Definition;
using detail::identity;

const detail::Registration* newest_registration = nullptr;

template <class Fn>
int32_t guarded(const OneopOperator* op, OneopError* error, const Fn& fn) noexcept {
  const auto report = [&](OneopStatus status, const char* what) {
    std::snprintf(error->message, sizeof error->message, "%s::%s: %s", identity.name, op->name,
                  what);
    return status;
  };
  try {
    fn(*static_cast<const Definition*>(op->definition));
    return ONEOP_OK;
  } catch (const std::invalid_argument& problem) {
    return report(ONEOP_INVALID_ARGUMENT, problem.what());
  } catch (const std::bad_alloc&) {
    return report(ONEOP_FAILURE, "out of memory");
  } catch (const std::exception& problem) {
    return report(ONEOP_FAILURE, problem.what());
  } catch (...) {
    return report(ONEOP_FAILURE, "the operator threw something that is not a std::exception");
  }
}

int32_t check(const OneopOperator* op, const OneopValue* values, OneopError* error) {
  return guarded(op, error, [&](const Definition& it) { core::check_attributes(it, values); });
}

int32_t infer(const OneopOperator* op, const OneopValue* values, const OneopShape* inputs,
              OneopShape* outputs, OneopError* error) {
  return guarded(op, error,
                 [&](const Definition& it) { core::infer(it, values, inputs, outputs); });
}

int32_t workspace(const OneopOperator* op, const OneopValue* values, const OneopTensor* inputs,
                  const OneopTensor* outputs, const OneopContext* context, int64_t* bytes,
                  OneopError* error) {
  return guarded(op, error, [&](const Definition& it) {
    *bytes = core::workspace(it, values, inputs, outputs, *context);
  });
}

int32_t run(const OneopOperator* op, const OneopValue* values, const OneopTensor* inputs,
            const OneopTensor* outputs, const OneopContext* context, OneopError* error) {
  return guarded(op, error,
                 [&](const Definition& it) { core::run(it, values, inputs, outputs, *context); });
}

// One operator, with the storage behind its entry in the table.
struct Entry {
  Definition definition;
  std::deque<std::vector<const char*>> choices;
  std::vector<OneopAttribute> attributes;
  OneopOperator raw{};

  void publish() {
    const Definition& it = definition;
    for (const detail::Attribute& attribute : it.attributes) {
      choices.push_back(attribute.choices);
      choices.back().push_back(nullptr);
      const bool required = (attribute.flags & ONEOP_REQUIRED) != 0;
      attributes.push_back({attribute.name, attribute.kind, attribute.flags, attribute.length,
                            choices.back().data(),
                            required ? OneopValue{} : attribute.fallback.raw()});
    }
    const auto count = [](const auto& items) { return static_cast<int32_t>(items.size()); };
    raw = {it.name.c_str(),  it.onnx_type.c_str(), it.doc,
           it.backward_of,   it.devices,           it.nondeterministic,
           count(it.inputs), count(it.outputs),    count(attributes),
           it.inputs.data(), it.outputs.data(),    attributes.data(),
           &definition};
  }
};

class Table {
 public:
  Table() {
    std::string subject = identity.name;
    try {
      core::check_name("a library", identity.name);
      for (const auto* it = newest_registration; it != nullptr; it = it->next) {
        subject = text(identity.name, "::", it->name);
        add(*it);
      }
      for (Entry& entry : entries_) {
        subject = text(identity.name, "::", entry.definition.name);
        link(entry);
      }
      if (entries_.empty()) throw std::logic_error("no operators: add one with ONEOP_REGISTER");
    } catch (const std::exception& problem) {
      error_ = text(subject, ": ", problem.what());
      operators_.clear();
    }
    raw_ = {ONEOP_TABLE_VERSION,
            identity.version,
            identity.name,
            ONEOP_VERSION,
            name_of(instruction_set()),
            error_.empty() ? nullptr : error_.c_str(),
            identity.references,
            static_cast<int32_t>(operators_.size()),
            operators_.data(),
            check,
            infer,
            workspace,
            run};
  }

  const OneopLibrary* raw() const { return &raw_; }

 private:
  void add(const detail::Registration& registration) {
    Definition& definition = entries_.emplace_front().definition;
    definition.name = registration.name;
    registration.define(definition);
    core::complete(definition);
  }

  void link(Entry& entry) {
    const Definition& own = entry.definition;
    const Definition* forward = nullptr;
    for (const Entry& each : entries_) {
      const Definition& other = each.definition;
      if (&other == &own) continue;
      if (other.name == own.name) throw std::logic_error("this name is registered twice");
      if (other.onnx_type == own.onnx_type) {
        throw std::logic_error(text(other.name, " has the same ONNX type, ", own.onnx_type));
      }
      if (own.backward_of == nullptr) continue;
      if (other.name == own.backward_of) forward = &other;
      if (other.backward_of != nullptr && std::strcmp(other.backward_of, own.backward_of) == 0) {
        throw std::logic_error(text(other.name, " is the backward of ", own.backward_of, " too"));
      }
    }
    if (own.backward_of != nullptr) core::check_backward(own, forward);
    entry.publish();
    operators_.push_back(&entry.raw);
  }

  std::deque<Entry> entries_;
  std::vector<const OneopOperator*> operators_;
  std::string error_;
  OneopLibrary raw_{};
};

}  // namespace

detail::Registration::Registration(const char* op_name, void (*definer)(Definition&)) noexcept
    : name(op_name), define(definer), next(newest_registration) {
  newest_registration = this;
}

}  // namespace oneop

const OneopLibrary* oneop_library() {
  // Never destroyed: hosts hold pointers into it until the process ends.
  static const auto* const table = new oneop::Table;
  return table->raw();
}
