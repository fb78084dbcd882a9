// Builds the table from the registered operators.
#include <oneop/cpu.h>

#include <deque>

#include "core.h"

namespace oneop {
namespace {

using detail::Definition;
using detail::identity;

const detail::Registration* newest_registration = nullptr;

// Structs that the table reaches through an array of pointers.
template <class Info>
class Published {
 public:
  void add(const Info& info) { pointers_.push_back(&items_.emplace_back(info)); }
  int32_t count() const { return static_cast<int32_t>(items_.size()); }
  const Info* const* data() const { return pointers_.data(); }

 private:
  std::deque<Info> items_;
  std::vector<const Info*> pointers_;
};

// One operator, with the storage behind its entry in the table.
struct Entry {
  Definition definition;
  std::deque<std::string> names;
  std::deque<std::vector<const char*>> choices;
  Published<OneopPortInfo> inputs, outputs;
  Published<OneopAttributeInfo> attributes;

  static OneopPortInfo describe(const core::Port& port, const core::Wire& wire, int32_t position) {
    return {
        sizeof(OneopPortInfo), port.name, port.variable, port.dtypes, port.flags, port.autocast,
        port.typed_by,         port.fill, wire.wiring,   wire.to,     position,   port.batch_axes,
        port.counted_by};
  }

  OneopSignature publish(const core::Wires& wires) {
    const Definition& op = definition;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      inputs.add(describe(op.inputs[i], wires.inputs[i], core::input_position(op, i)));
    }
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      outputs.add(describe(op.outputs[i], wires.outputs[i], -1));
    }
    for (size_t i = 0; i < op.attributes.size(); ++i) {
      const detail::Attribute& attribute = op.attributes[i];
      choices.emplace_back(attribute.choices).push_back(nullptr);
      const bool required = (attribute.flags & ONEOP_REQUIRED) != 0;
      attributes.add({sizeof(OneopAttributeInfo), attribute.name, attribute.kind, attribute.flags,
                      attribute.length, choices.back().data(),
                      required ? OneopValue{} : attribute.fallback.raw(),
                      wires.attributes[i].wiring, wires.attributes[i].to,
                      core::attribute_position(op, i)});
    }
    return {sizeof(OneopSignature),
            op.name.c_str(),
            op.onnx_type.c_str(),
            op.doc,
            op.backward_of,
            op.devices,
            op.source_devices,
            op.nondeterministic,
            inputs.count(),
            outputs.count(),
            attributes.count(),
            inputs.data(),
            outputs.data(),
            attributes.data(),
            &op,
            op.onnx_alias.c_str(),
            op.tangent_of != nullptr ? op.tangent_of->name.c_str() : nullptr,
            op.said_capturable || !op.has_own_launches ? 1 : 0};
  }
};

class Table {
 public:
  Table() {
    std::string subject = identity.name;
    try {
      core::check_name("a library", identity.name);
      for (const auto* each = newest_registration; each != nullptr; each = each->next) {
        subject = text(identity.name, "::", each->name);
        add(*each);
      }
      for (Entry& entry : entries_) {
        subject = text(identity.name, "::", entry.definition.name);
        link(entry);
      }
      if (entries_.empty()) throw std::logic_error("no operators: add one with ONEOP_REGISTER");
    } catch (const std::exception& problem) {
      error_ = text(subject, ": ", problem.what());
    }
    for (const DType dtype : kDtypes) {
      dtypes_.add({sizeof(OneopDtypeInfo), static_cast<int32_t>(dtype), name_of(dtype)});
    }
    raw_ = {sizeof raw_,
            2,
            identity.version,
            identity.name,
            ONEOP_VERSION,
            name_of(instruction_set()),
            error_.empty() ? nullptr : error_.c_str(),
            identity.references,
            dtypes_.count(),
            error_.empty() ? operators_.count() : 0,
            dtypes_.data(),
            operators_.data(),
            core::check_call,
            core::infer_call,
            core::measure_workspace,
            core::run_call,
            core::download_call};
  }

  const OneopTable* raw() const { return &raw_; }

 private:
  // The linker keeps one of two structs that have the same name, and says nothing.
  static void expect_own_struct(const detail::Registration& registration) {
    for (const auto* other = registration.next; other != nullptr; other = other->next) {
      core::insist(other->define != registration.define || other->source == registration.source,
                   "its struct has the same name as that of ", other->name,
                   " in another file. Rename one, or put it in an unnamed namespace");
    }
  }

  void add(const detail::Registration& registration) {
    expect_own_struct(registration);
    Entry& entry = entries_.emplace_front();
    Definition& definition = entry.definition;
    definition.name = registration.name;
    registration.define(definition);
    if (definition.derivation.define_tangent == nullptr) return complete(entry);
    Definition declared = definition;
    complete(entry);
    Entry& tangent = entries_.emplace_front();
    tangent.definition = std::move(declared);
    core::derive_tangent(definition, tangent.definition, tangent.names);
    complete(tangent);
  }

  // Adds its derived backward operator too.
  void complete(Entry& entry) {
    Definition& definition = entry.definition;
    core::complete(definition, entry.names);
    if (definition.derivation.run == nullptr) return;
    Entry& derived = entries_.emplace_front();
    core::derive_backward(definition, derived.definition, derived.names);
    core::complete(derived.definition, derived.names);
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
    const core::Wires wires = core::wire(own, forward);
    if (forward != nullptr) core::inherit_axes(entry.definition, *forward, wires, entry.names);
    operators_.add(entry.publish(wires));
  }

  std::deque<Entry> entries_;
  Published<OneopDtypeInfo> dtypes_;
  Published<OneopSignature> operators_;
  std::string error_;
  OneopTable raw_{};
};

}  // namespace

detail::Registration::Registration(const char* op_name, void (*definer)(Definition&),
                                   const void* unit) noexcept
    : name(op_name), define(definer), source(unit), next(newest_registration) {
  newest_registration = this;
}

}  // namespace oneop

const OneopTable* oneop_table() {
  // Never destroyed: hosts hold pointers into it until the process ends.
  static const auto* const table = new oneop::Table;
  return table->raw();
}
