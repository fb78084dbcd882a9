// Checks what an author declared, so that a mistake gets a message and not a puzzle in some host.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <set>

#include "core.h"

namespace oneop::core {
namespace {

std::string camel_case(const std::string& name) {
  std::string result;
  bool capital = true;
  for (const char letter : name) {
    if (letter != '_') result += capital ? static_cast<char>(std::toupper(letter)) : letter;
    capital = letter == '_';
  }
  return result;
}

// For a name that is valid, but fails when a runtime scripts or exports it.
void refuse_reserved(const char* what, const std::string& name,
                     std::initializer_list<const char*> reserved) {
  insist(std::find(reserved.begin(), reserved.end(), name) == reserved.end(), "'", name,
         "' cannot name ", what, ": PyTorch reserves it");
}

void check_names(const Definition& definition) {
  refuse_reserved("an operator", definition.name, {"name", "self"});
  std::set<std::string> seen;
  const auto add = [&](const char* name) {
    check_name("an argument", name);
    refuse_reserved("an argument", name, {"bool"});
    insist(seen.insert(name).second, "the name '", name, "' is declared twice");
  };
  for (const OneopPort& port : definition.inputs) add(port.name);
  for (const OneopPort& port : definition.outputs) add(port.name);
  for (const detail::Attribute& attribute : definition.attributes) {
    add(attribute.name);
    refuse_reserved("an attribute", attribute.name, {"self"});
    for (const char* choice : attribute.choices) {
      insist(std::strpbrk(choice, "\"'\\\n") == nullptr, attribute.name,
             ": a choice may not contain quotes, backslashes or line breaks");
    }
  }
}

// Python and TorchScript both need the arguments without defaults to come first.
void check_order(const Definition& definition) {
  const char* defaulted = nullptr;
  for (const detail::Attribute& attribute : definition.attributes) {
    const bool required = (attribute.flags & ONEOP_REQUIRED) != 0;
    insist(!required || defaulted == nullptr, "declare the required attribute '", attribute.name,
           "' before those with defaults");
    if (required) continue;
    defaulted = attribute.name;
    for (const float number : attribute.fallback.floats) {
      insist(!std::isnan(number), attribute.name,
             ": no schema can spell a default of NaN. Use std::optional");
    }
  }
}

void resolve_output_type(Definition& definition, size_t index) {
  OneopPort& output = definition.outputs[index];
  if (const char* name = definition.typed_by[index]) {
    output.typed_by = position_of(definition.attributes, name);
    insist(output.typed_by >= 0 && definition.attributes[output.typed_by].kind == ONEOP_STRING,
           output.name, ": typed_by() must name a choice() attribute");
    output.dtypes = 0;
    for (const char* choice : definition.attributes[output.typed_by].choices) {
      const DType dtype = dtype_named(choice, AnyType::kMask);
      insist(dtype != DType::unknown, name, ": '", choice, "' is not the name of a dtype");
      output.dtypes |= 1U << static_cast<int>(dtype);
    }
    return;
  }
  const bool fixed = (output.dtypes & (output.dtypes - 1)) == 0;
  const bool bound =
      std::any_of(definition.inputs.begin(), definition.inputs.end(), [&](const OneopPort& input) {
        return std::strcmp(input.variable, output.variable) == 0 &&
               (input.flags & ONEOP_OPTIONAL) == 0;
      });
  insist(fixed || bound, output.name, ": no required input has its dtype variable '",
         output.variable, "'. Share one, give it a single dtype, or use typed_by()");
}

}  // namespace

void check_name(const char* what, const std::string& name) {
  const auto allowed = [](char c) { return c == '_' || (c > 0 && std::isalnum(c) != 0); };
  insist(
      !name.empty() && std::all_of(name.begin(), name.end(), allowed) && std::isalpha(name[0]) != 0,
      "'", name, "' cannot name ", what,
      ": use letters, digits and underscores, starting with a letter");
  static const std::set<std::string> kKeywords = {
      "False", "None",     "True",  "and",    "as",    "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif",  "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",    "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "torch", "try",    "while",  "with",     "yield"};
  insist(kKeywords.count(name) == 0, "'", name, "' cannot name ", what, ": Python reserves it");
}

void complete(Definition& definition) {
  check_name("an operator", definition.name);
  if (definition.onnx_type.empty()) definition.onnx_type = camel_case(definition.name);
  check_name("an ONNX type", definition.onnx_type);
  for (const auto* ports : {&definition.inputs, &definition.outputs}) {
    insist(!ports->empty() && ports->size() <= ONEOP_MAX_TENSORS, "declare 1 to ",
           ONEOP_MAX_TENSORS, ports == &definition.inputs ? " inputs" : " outputs");
  }
  insist((definition.inputs[0].flags & ONEOP_OPTIONAL) == 0, "the first input cannot be optional");
  insist((definition.outputs[0].flags & ONEOP_AUXILIARY) == 0,
         "the first output cannot be auxiliary");

  if (definition.backward_of != nullptr) {
    detail::Attribute wanted;
    wanted.name = "wanted";
    wanted.kind = wanted.fallback.kind = ONEOP_INT;
    wanted.fallback.ints = {{-1, nullptr}};
    definition.attributes.push_back(wanted);
  }
  check_names(definition);
  check_order(definition);
  for (size_t i = 0; i < definition.outputs.size(); ++i) resolve_output_type(definition, i);

  for (size_t i = definition.inputs.size(); i-- > 0;) {
    const OneopPort& input = definition.inputs[i];
    const bool dispatches =
        std::strcmp(input.variable, "T") == 0 && (input.flags & ONEOP_OPTIONAL) == 0;
    if (dispatches) definition.dispatched = static_cast<int>(i);
  }
}

}  // namespace oneop::core
