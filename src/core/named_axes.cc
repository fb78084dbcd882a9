// Reads the axes that an operator names, and derives its batch axes and its domain from them.
#include <algorithm>
#include <cctype>
#include <set>

#include "core.h"

namespace oneop::core {
namespace {

using detail::AxisPattern;

std::vector<std::string> split(std::string_view whole, std::string_view separators) {
  std::vector<std::string> words;
  for (size_t start = 0; start < whole.size();) {
    const size_t end = std::min(whole.find_first_of(separators, start), whole.size());
    if (end > start) words.emplace_back(whole.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

std::vector<std::string> words_of(const char* axes) { return split(axes, " ,"); }

bool is_number(const std::string& word) {
  return word.size() < 10 && word.find_first_not_of("0123456789") == std::string::npos;
}

bool is_name(const std::string& word) {
  const auto allowed = [](unsigned char c) {
    return c == '_' || (c < 128 && std::isalnum(c) != 0);
  };
  return std::all_of(word.begin(), word.end(), allowed) && std::isalpha(word[0]) != 0;
}

int find_name(const Definition& definition, const std::string& word) {
  const auto& names = definition.axis_names;
  const auto found = std::find_if(names.begin(), names.end(),
                                  [&](const detail::AxisName& name) { return name.text == word; });
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

int add_name(Definition& definition, const std::string& word) {
  if (const int known = find_name(definition, word); known >= 0) return known;
  int attribute = position_of(definition.attributes, word);
  if (attribute >= 0) {
    const detail::Attribute& own = definition.attributes[attribute];
    if (own.kind != ONEOP_INT || (own.flags & ONEOP_OPTIONAL) != 0) attribute = -1;
  }
  definition.axis_names.push_back({word, attribute});
  return static_cast<int>(definition.axis_names.size()) - 1;
}

void parse(Definition& definition, Port& port) {
  detail::ShapePattern& shape = port.shape;
  const auto expect = [&](bool holds) {
    insist(holds, port.name, ": shape() takes up to ", ONEOP_MAX_RANK,
           " names, numbers, products or '_', perhaps after \"...\", such as \"b 3 2*c\". Got \"",
           shape.text, "\"");
  };
  shape = {shape.text, false, {}};
  for (const std::string& word : words_of(shape.text)) {
    if (word == "...") {
      expect(!shape.leading && shape.axes.empty());
      shape.leading = true;
      continue;
    }
    AxisPattern& axis = shape.axes.emplace_back();
    axis.any = word == "_";
    if (axis.any) continue;
    expect(word.front() != '*' && word.back() != '*' && word.find("**") == std::string::npos);
    for (const std::string& factor : split(word, "*")) {
      expect(is_name(factor) || (is_number(factor) && axis.factor == 1));
      if (is_name(factor)) {
        axis.names.push_back(add_name(definition, factor));
      } else {
        axis.factor = std::stoll(factor);
      }
    }
  }
  expect(shape.axes.size() <= ONEOP_MAX_RANK);
}

bool names_alone(const Port& port, int name) {
  return std::any_of(port.shape.axes.begin(), port.shape.axes.end(),
                     [&](const AxisPattern& axis) { return axis.name() == name; });
}

// Whether every call gives this name an extent, before any shapes() runs. A backward operator's
// optional input gives one whenever its gradient matters.
bool is_given(const Definition& definition, int name, const Port& user) {
  return definition.axis_names[name].attribute >= 0 ||
         std::any_of(definition.inputs.begin(), definition.inputs.end(), [&](const Port& input) {
           const bool there = (input.flags & ONEOP_OPTIONAL) == 0 || &input == &user ||
                              definition.backward_of != nullptr;
           return there && names_alone(input, name);
         });
}

void expect_extents(const Definition& definition, const Port& port, bool output) {
  if (output && definition.infer != nullptr) return;
  const auto& inputs = definition.inputs;
  insist(!output || !port.shape.leading ||
             std::any_of(inputs.begin(), inputs.end(),
                         [](const Port& input) {
                           return input.shape.leading && (input.flags & ONEOP_OPTIONAL) == 0;
                         }),
         port.name, ": its shape() starts with \"...\", so a required input's must too");
  for (const AxisPattern& axis : port.shape.axes) {
    insist(!output || !axis.any, port.name, ": its shape() has a '_', so shapes() must set that");
    for (const int name : axis.names) {
      insist(is_given(definition, name, port), port.name, ": nothing gives the extent of '",
             definition.axis_names[name].text,
             "'. Make it an axis of a required input, or an integer attribute",
             output ? ", or set it in shapes()" : "");
    }
  }
}

// Whether some tensor has this name as a whole axis.
bool is_an_axis(const Definition& definition, int name) {
  const auto has = [&](const Port& port) { return names_alone(port, name); };
  return name >= 0 && (std::any_of(definition.inputs.begin(), definition.inputs.end(), has) ||
                       std::any_of(definition.outputs.begin(), definition.outputs.end(), has));
}

void parse_scratch(Definition& definition, Port& scratch) {
  parse(definition, scratch);
  insist(!scratch.shape.leading, scratch.name, ": scratch() takes no \"...\"");
  for (const AxisPattern& axis : scratch.shape.axes) {
    insist(!axis.any, scratch.name, ": scratch() takes no '_'");
    for (const int name : axis.names) {
      insist(is_an_axis(definition, name) || definition.axis_names[name].attribute >= 0,
             scratch.name, ": scratch() names the axis '", definition.axis_names[name].text,
             "', which is in no tensor's shape() and is no integer attribute");
    }
  }
}

std::vector<int> known_names(const Definition& definition, const char* call, const char* axes) {
  std::vector<int> names;
  for (const std::string& word : words_of(axes)) {
    const int name = find_name(definition, word);
    insist(is_an_axis(definition, name), call, "() names the axis '", word,
           "', which no tensor's shape() has");
    insist(std::find(names.begin(), names.end(), name) == names.end(), call, "() names '", word,
           "' twice");
    names.push_back(name);
  }
  insist(names.size() <= ONEOP_MAX_RANK, call, "() takes at most ", ONEOP_MAX_RANK, " axes");
  return names;
}

// Each batch axis gets a letter of its own, its initial if that is free.
void choose_letters(Definition& definition) {
  std::set<char> taken;
  for (const int number : known_names(definition, "batch", definition.batch)) {
    detail::AxisName& name = definition.axis_names[number];
    insist(name.attribute < 0, "batch() names '", name.text, "', which an attribute fixes");
    name.batch = static_cast<char>(std::tolower(name.text[0]));
    while (!taken.insert(name.batch).second) name.batch = name.batch == 'z' ? 'a' : name.batch + 1;
  }
}

std::string spell_batch_axes(const Definition& definition, const Port& port, bool leading) {
  const detail::ShapePattern& shape = port.shape;
  insist(shape.text != nullptr, port.name, ": with batch(), every tensor needs a shape()");
  insist(*port.batch_axes == '\0' || is_mutated(port), port.name,
         ": batch() replaces batch_axes(), so use only one");
  if (leading) return shape.leading ? "..." + std::string(shape.axes.size(), '_') : "";
  std::string letters;
  for (const AxisPattern& axis : shape.axes) {
    letters += '_';
    for (const int number : axis.names) {
      const detail::AxisName& name = definition.axis_names[number];
      if (name.batch == 0) continue;
      insist(!shape.leading && number == axis.names[0] &&
                 letters.find(name.batch) == std::string::npos,
             port.name, ": the batch axis '", name.text,
             "' must appear once, first in any product, and not after \"...\"");
      letters.back() = name.batch;
    }
  }
  return letters.erase(letters.find_last_not_of('_') + 1);
}

}  // namespace

void complete_named_axes(Definition& definition, std::deque<std::string>& texts) {
  for (auto* ports : {&definition.inputs, &definition.outputs}) {
    for (Port& port : *ports) {
      if (port.shape.text != nullptr) parse(definition, port);
    }
  }
  for (const Port& port : definition.inputs) expect_extents(definition, port, false);
  for (const Port& port : definition.outputs) {
    if (!is_mutated(port)) expect_extents(definition, port, true);
  }

  for (Port& scratch : definition.scratch) parse_scratch(definition, scratch);

  if (definition.batch != nullptr) {
    const bool leading = words_of(definition.batch) == std::vector<std::string>{"..."};
    if (!leading) choose_letters(definition);
    for (auto* ports : {&definition.inputs, &definition.outputs}) {
      for (Port& port : *ports) {
        port.batch_axes = texts.emplace_back(spell_batch_axes(definition, port, leading)).c_str();
      }
    }
  }

  if (definition.apart != nullptr) {
    for (const int name : known_names(definition, "apart", definition.apart)) {
      definition.axis_names[name].apart = true;
    }
  }

  if (definition.lanes != nullptr) {
    const std::vector<int> names = known_names(definition, "lanes", definition.lanes);
    insist(definition.has_team && names.size() == 1,
           "lanes() names one axis, for an at() that takes a Team");
    definition.team_axis = names[0];
  }

  if (definition.over == nullptr) return;
  insist(definition.has_at, "over() gives the indices of at(), which this operator lacks");
  definition.domain = known_names(definition, "over", definition.over);
  const auto count = static_cast<int>(definition.domain.size());
  insist(definition.coordinates < 0 || definition.coordinates == count, "at() takes ",
         definition.coordinates, " coordinates, but over() names ", count, " axes");
}

}  // namespace oneop::core
