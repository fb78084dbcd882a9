// Checks what an author declared, so that a mistake gets a message and not a puzzle in some host.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <set>

#include "core.h"

namespace oneop::core {
namespace {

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
  for (const Port& port : definition.inputs) add(port.name);
  for (const Port& port : definition.outputs) add(port.name);
  for (const detail::Attribute& attribute : definition.attributes) {
    add(attribute.name);
    refuse_reserved("an attribute", attribute.name, {"self"});
    for (const char* choice : attribute.choices) {
      insist(std::strpbrk(choice, "\"'\\\n") == nullptr, attribute.name,
             ": a choice may not contain quotes, backslashes or line breaks");
    }
    const std::string& fallback = attribute.fallback.text;
    const auto plain = [](char c) { return c >= ' ' && c <= '~' && !std::strchr("\"'\\", c); };
    insist(!attribute.choices.empty() || std::all_of(fallback.begin(), fallback.end(), plain),
           attribute.name, ": a default is printable ASCII, with no quotes or backslashes");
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

// An Argument is a port or an attribute, which is `omissible` if a caller may leave it out.
template <class Argument, class Test>
void check_appended(const std::vector<Argument>& arguments, const Test& omissible) {
  bool appending = false;
  for (const Argument& argument : arguments) {
    insist(!appending || argument.appended != 0, argument.name,
           ": it is declared after one that is appended(), so it must be too");
    appending = argument.appended != 0;
    insist(
        !appending || omissible(argument.flags), argument.name,
        ": older callers leave out what is appended(), so it must be optional or have a default");
  }
}

// Gives each mutated input its output.
void add_new_values(Definition& definition, std::deque<std::string>& names) {
  for (const Port& input : definition.inputs) {
    if (!is_mutated(input)) continue;
    insist((input.flags & (ONEOP_OPTIONAL | ONEOP_SHAPE_ONLY)) == 0 &&
               input.autocast == ONEOP_KEEP && definition.backward_of == nullptr,
           input.name, ": a mutated() input cannot be optional(), shape_only() or autocast(), ",
           "nor belong to a backward operator");
    Port& output = definition.outputs.emplace_back(input);
    output.name = names.emplace_back(text("new_", input.name)).c_str();
    output.flags = ONEOP_MUTATED;
    output.indexes = false;
  }
}

void resolve_output_type(Definition& definition, size_t index) {
  Port& output = definition.outputs[index];
  if (const char* name = output.dtype_attribute) {
    output.typed_by = position_of(definition.attributes, name);
    insist(output.typed_by >= 0 && !definition.attributes[output.typed_by].choices.empty(),
           output.name, ": typed_by() must name a choice() attribute");
    insist((output.flags & ONEOP_WIDENED) == 0, output.name, ": typed_by() excludes widened()");
    output.dtypes = 0;
    for (const char* choice : definition.attributes[output.typed_by].choices) {
      const DType dtype = dtype_named(choice, AnyType::kMask);
      insist(dtype != DType::unknown, name, ": '", choice, "' is not the name of a dtype");
      output.dtypes |= 1U << static_cast<int>(dtype);
    }
    return;
  }
  if ((output.flags & ONEOP_WIDENED) != 0 && (output.dtypes & NarrowFloats::kMask) != 0) {
    output.dtypes = (output.dtypes & ~NarrowFloats::kMask) | Types<float>::kMask;
  }
  const bool fixed = (output.dtypes & (output.dtypes - 1)) == 0;
  const bool bound =
      std::any_of(definition.inputs.begin(), definition.inputs.end(), [&](const Port& input) {
        // The gradient of an omitted input is empty, so its dtype does not matter.
        return std::strcmp(input.variable, output.variable) == 0 &&
               ((input.flags & ONEOP_OPTIONAL) == 0 || definition.backward_of != nullptr);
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

size_t output_for(const Definition& definition, size_t input) {
  const auto& inputs = definition.inputs;
  return definition.outputs.size() -
         std::count_if(inputs.begin() + static_cast<int64_t>(input), inputs.end(), is_mutated);
}

int32_t input_position(const Definition& definition, size_t input) {
  const auto count = static_cast<int32_t>(definition.inputs.size() + definition.attributes.size());
  const int appended = definition.inputs[input].appended;
  return appended == 0 ? static_cast<int32_t>(input) : count - definition.appended + appended - 1;
}

int32_t attribute_position(const Definition& definition, size_t attribute) {
  const auto& attributes = definition.attributes;
  const auto count = static_cast<int32_t>(definition.inputs.size() + attributes.size());
  if (attributes[attribute].appended != 0) {
    return count - definition.appended + attributes[attribute].appended - 1;
  }
  const auto original = [](const auto& argument) { return argument.appended == 0; };
  return static_cast<int32_t>(
      std::count_if(definition.inputs.begin(), definition.inputs.end(), original) +
      std::count_if(attributes.begin(), attributes.begin() + static_cast<int64_t>(attribute),
                    original));
}

void complete(Definition& definition, std::deque<std::string>& names) {
  add_new_values(definition, names);
  check_name("an operator", definition.name);
  complete_onnx_type(definition, detail::identity.name);
  for (const auto* ports : {&definition.inputs, &definition.outputs}) {
    insist(!ports->empty() && ports->size() <= ONEOP_MAX_TENSORS, "declare 1 to ",
           ONEOP_MAX_TENSORS, ports == &definition.inputs ? " inputs" : " outputs");
  }
  insist((definition.inputs[0].flags & ONEOP_OPTIONAL) == 0, "the first input cannot be optional");
  insist((definition.outputs[0].flags & ONEOP_AUXILIARY) == 0,
         "the first output cannot be auxiliary");

  check_appended(definition.inputs, [](uint32_t flags) { return (flags & ONEOP_OPTIONAL) != 0; });
  check_appended(definition.attributes,
                 [](uint32_t flags) { return (flags & ONEOP_REQUIRED) == 0; });
  insist(definition.scratch.size() <= ONEOP_MAX_TENSORS, "declare scratch() at most ",
         ONEOP_MAX_TENSORS, " times");
  if (definition.backward_of == nullptr) complete_named_axes(definition, names);
  complete_batch_axes(definition);

  if (definition.backward_of != nullptr) {
    insist(position_of(definition.inputs, "wanted") < 0 &&
               position_of(definition.attributes, "wanted") < 0,
           "a backward operator has its own argument 'wanted', so give yours another name");
    detail::Attribute wanted;
    wanted.name = "wanted";
    wanted.kind = wanted.fallback.kind = ONEOP_INT;
    wanted.fallback.ints = {{-1, nullptr}};
    definition.attributes.push_back(wanted);
  }
  check_names(definition);
  check_order(definition);
  for (size_t i = 0; i < definition.outputs.size(); ++i) resolve_output_type(definition, i);
  resolve_counts(definition);
}

}  // namespace oneop::core
