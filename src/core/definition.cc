// Records an operator's declaration, and sets its attributes for a call.
#include <oneop/detail/definition.h>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace oneop::detail {
namespace {

void expect_after(bool holds, const char* modifier, const char* what) {
  if (!holds)
    throw std::logic_error(text(modifier, "() must follow the ", what, " that it modifies"));
}

}  // namespace

int Attribute::choice(const OneopValue& value) const {
  const std::string_view given(value.text, static_cast<size_t>(value.count));
  for (size_t i = 0; i < choices.size(); ++i) {
    if (given == choices[i]) return static_cast<int>(i);
  }
  return -1;
}

void Definition::add_port(bool output, const char* port_name, TypeVariable type) {
  (output ? outputs : inputs).push_back({port_name, type.name, type.dtypes});
  last = output ? Last::output : Last::input;
}

void Definition::add_scratch(const char* scratch_name, const char* axes) {
  scratch.push_back({scratch_name});
  scratch.back().shape.text = axes;
  last = Last::nothing;
}

void Definition::add_attribute(Attribute attribute) {
  attributes.push_back(std::move(attribute));
  last = Last::attribute;
}

Port& Definition::last_input(const char* modifier) {
  expect_after(last == Last::input, modifier, "input()");
  return inputs.back();
}

Port& Definition::last_output(const char* modifier) {
  expect_after(last == Last::output, modifier, "output()");
  return outputs.back();
}

Attribute& Definition::last_attribute(const char* modifier) {
  expect_after(last == Last::attribute, modifier, "attribute() or choice()");
  return attributes.back();
}

Port& Definition::last_port(const char* modifier) {
  expect_after(last == Last::input || last == Last::output, modifier, "input() or output()");
  return last == Last::input ? inputs.back() : outputs.back();
}

void Definition::append_last_argument() {
  expect_after(last == Last::input || last == Last::attribute, "appended",
               "input(), attribute() or choice()");
  int& number = last == Last::input ? inputs.back().appended : attributes.back().appended;
  if (number == 0) number = ++appended;
}

void Definition::expect_parameters(const char* function, size_t found) const {
  const size_t declared = tensor_count();
  if (found == declared) return;
  throw std::logic_error(text(function, "() takes ", found, " tensors, but must take ", declared,
                              ": each declared input, then each output"));
}

void Definition::expect_scratch(const char* function, size_t found) const {
  if (found == 0 || found == scratch.size()) return;
  throw std::logic_error(text(function, "() takes scratch ", found,
                              " times, but scratch() declares ", scratch.size()));
}

void Definition::expect_element(size_t taken, size_t given) const {
  const size_t results =
      outputs.size() + std::count_if(inputs.begin(), inputs.end(), [](const Port& input) {
        return (input.flags & ONEOP_MUTATED) != 0;
      });
  if (given != results) {
    throw std::logic_error(text("element() gives ", given, given == 1 ? " output" : " outputs",
                                ", but ", results, " are declared. Return oneop::Values<T, ",
                                results, ">: each output, then each mutated input"));
  }
  if (taken == inputs.size()) return;
  throw std::logic_error(text("element() takes ", taken, " tensors, but must take ", inputs.size(),
                              ": one for each declared input"));
}

void Definition::expect_access(const char* function, const std::vector<Access>& accesses) const {
  for (size_t n = 0; n < accesses.size(); ++n) {
    const Port& tensor = port(n);
    const bool mutated = (tensor.flags & ONEOP_MUTATED) != 0;
    if (n < inputs.size() && accesses[n].writable && !mutated) {
      throw std::logic_error(text(function, "() takes the input '", tensor.name,
                                  "' as an output. Runtimes assume that inputs never change, so "
                                  "take it as In<T>, or declare it mutated()"));
    }
    if (accesses[n].summed && (mutated || tensor.fill != 0)) {
      throw std::logic_error(text(function, "() takes '", tensor.name,
                                  "' as a sum or an extreme, which is 0 until a call adds or "
                                  "offers to it, so it cannot be ",
                                  mutated ? "mutated()" : "filled()"));
    }
  }
}

bool Definition::has_shape_rule() const {
  const auto named = [](const Port& tensor) { return tensor.shape.text != nullptr; };
  return infer != nullptr || std::any_of(inputs.begin(), inputs.end(), named) ||
         std::any_of(outputs.begin(), outputs.end(), named);
}

uint32_t Definition::initialised_tensors() const {
  uint32_t bits = 0;
  for (size_t n = 0; n < tensor_count(); ++n) {
    if ((port(n).flags & (ONEOP_FILLED | ONEOP_MUTATED)) != 0) bits |= 1U << n;
  }
  return bits;
}

void Definition::bind(void* op, const OneopValue* values) const {
  for (size_t i = 0; i < attributes.size(); ++i) {
    const Attribute& attribute = attributes[i];
    if (values[i].kind == ONEOP_NONE || attribute.assign == nullptr) continue;
    attribute.assign(static_cast<char*>(op) + attribute.offset, attribute, values[i]);
  }
}

}  // namespace oneop::detail
