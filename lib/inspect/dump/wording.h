// The patterns that turn a record's fields into its description.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "inspect/common/fields.h"
#include "inspect/dump/value_printer.h"

namespace walsift {

// Puts fields into pg_waldump's words. The pattern is literal text (with \ before a literal < | >) and:
//   <name>  <name:style>     the field's value; see ValueStyle
//   <name?then|else>         by whether the field is there, and is neither false nor an empty list
//   <name=word?then|else>    by whether the field is that word
//   <name*each|between>      for the items of a list; <> is the item, and an object's fields go by their
//   names <name.inside>            with the fields of an object, if it is there
// What follows a | may be left out together with it.
class Wording {
 public:
  Wording() = default;
  explicit Wording(std::string_view pattern);  // which must outlive it

  void print(const Fields& fields, ValuePrinter& values, Buffer& out) const;

 private:
  enum class Action : std::uint8_t { kNone, kValue, kIf, kEach, kWith };

  // Some literal text, then an action. The text has a fixed size because that is much faster to copy.
  struct Step {
    std::array<char, 32> text{};
    std::size_t text_size = 0;
    Action action = Action::kNone;
    ValueStyle style = ValueStyle::kPlain;
    FieldName name;
    std::string_view word;
    std::vector<Step> first, second;
  };
  class Printer;

  static std::vector<Step> parse_steps(std::string_view& pattern);
  static void parse_action(std::string_view& pattern, Step& step);

  std::vector<Step> steps_;
};

}  // namespace walsift
