// The fixed parts of a script of tables. Each is whole lines.
#pragma once

#include <span>
#include <string>

namespace walsift {

// Nothing of a user's may come before it, as it sets the encoding in which psql reads the rest.
std::string_view frame_opening();
std::string_view frame_closing();
// In the place of the closing, after an error of ours.
std::string_view frame_abandoning();

// For tables that exist: their triggers did their work when the rows were first written, and must not again.
// The names are as regclass reads them.
std::string silence_triggers(std::span<const std::string> tables);
std::string_view restore_triggers();

}  // namespace walsift
