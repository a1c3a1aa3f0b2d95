#include "inspect/dump/wording.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "base/ascii.h"

// NOLINTBEGIN(misc-no-recursion): the depth is that of the patterns, which are constants.

namespace walsift {
namespace {

std::string_view take_word(std::string_view& pattern) {
  const std::string_view word = pattern.substr(0, pattern.find_first_of(":=?*.>"));
  pattern.remove_prefix(word.size());
  return word;
}

ValueStyle style_named(std::string_view name) {
  if (name == "hex") return ValueStyle::kHex;
  if (name == "fixed") return ValueStyle::kFixed;
  if (name == "path") return ValueStyle::kPath;
  if (name == "name") return ValueStyle::kName;
  if (name == "lower") return ValueStyle::kLower;
  if (name == "count") return ValueStyle::kCount;
  throw std::logic_error("unknown style " + std::string(name));
}

bool holds(const RecordField* field, std::string_view word) {
  if (field == nullptr) return false;
  if (!word.empty()) return std::get<std::string_view>(field->value) == word;
  if (const auto* flag = std::get_if<bool>(&field->value)) return *flag;
  if (const auto* numbers = std::get_if<RecordField::Numbers>(&field->value)) return numbers->count > 0;
  return field->descendants > 0 || !std::holds_alternative<RecordField::List>(field->value);
}

}  // namespace

class Wording::Printer {
 public:
  Printer(ValuePrinter& values, Buffer& out) : values_(values), out_(out) {}

  void print(const std::vector<Step>& steps, Siblings scope, const RecordField* item) {
    Siblings::Iterator last = scope.begin();  // fields are mostly printed in their order
    for (const Step& step : steps) {
      char* const to = out_.prepare_text(step.text.size());
      std::memcpy(to, step.text.data(), step.text.size());
      out_.advance(step.text_size);
      if (step.action == Action::kNone) continue;
      const RecordField* field = item;
      if (!step.name.text().empty()) {
        field = scope.find(step.name, last);
        if (field != nullptr) last = {field};
      }
      if (step.action == Action::kIf) {
        const std::vector<Step>& branch = holds(field, step.word) ? step.first : step.second;
        if (!branch.empty()) print(branch, scope, item);
      } else if (field == nullptr) {
        continue;
      } else if (step.action == Action::kValue) {
        values_.print(*field, step.style, out_);
      } else if (step.action == Action::kWith) {
        print(step.first, Siblings::children_of(*field), item);
      } else {
        print_each(step, *field, scope);
      }
    }
  }

 private:
  void print_each(const Step& step, const RecordField& list, Siblings scope) {
    bool is_first = true;
    const auto print_item = [&](const RecordField& item) {
      if (!std::exchange(is_first, false)) print(step.second, scope, nullptr);
      const bool is_object = std::holds_alternative<RecordField::Object>(item.value);
      print(step.first, is_object ? Siblings::children_of(item) : scope, &item);
    };
    if (const auto* numbers = std::get_if<RecordField::Numbers>(&list.value)) {
      for (std::size_t i = 0; i < numbers->count; ++i) print_item({.value = (*numbers)[i]});
    } else {
      for (const RecordField& item : Siblings::children_of(list)) print_item(item);
    }
  }

  ValuePrinter& values_;
  Buffer& out_;
};

Wording::Wording(std::string_view pattern) : steps_(parse_steps(pattern)) {
  if (!pattern.empty()) throw std::logic_error("a wording has a stray end: " + std::string(pattern));
}

std::vector<Wording::Step> Wording::parse_steps(std::string_view& pattern) {
  std::vector<Step> steps;
  while (!pattern.empty() && pattern.front() != '|' && pattern.front() != '>') {
    if (steps.empty() || steps.back().action != Action::kNone ||
        steps.back().text_size == steps.back().text.size()) {
      steps.emplace_back();
    }
    Step& step = steps.back();
    if (consume(pattern, "<")) {
      parse_action(pattern, step);
    } else {
      consume(pattern, "\\");
      step.text[step.text_size++] = pattern.at(0);
      pattern.remove_prefix(1);
    }
  }
  return steps;
}

void Wording::parse_action(std::string_view& pattern, Step& step) {
  step.name = FieldName(take_word(pattern));
  if (consume(pattern, ":")) step.style = style_named(take_word(pattern));
  if (consume(pattern, "=")) step.word = take_word(pattern);
  step.action = Action::kValue;
  if (consume(pattern, "?")) {
    step.action = Action::kIf;
  } else if (consume(pattern, "*")) {
    step.action = Action::kEach;
  } else if (consume(pattern, ".")) {
    step.action = Action::kWith;
  }
  step.first = parse_steps(pattern);
  if (consume(pattern, "|")) step.second = parse_steps(pattern);
  if (!consume(pattern, ">")) throw std::logic_error("a wording lacks a > before: " + std::string(pattern));
}

void Wording::print(const Fields& fields, ValuePrinter& values, Buffer& out) const {
  Printer(values, out).print(steps_, fields.top(), nullptr);
}

}  // namespace walsift

// NOLINTEND(misc-no-recursion)
