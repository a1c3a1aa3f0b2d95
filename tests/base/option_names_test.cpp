#include "base/option_names.h"

#include <gtest/gtest.h>

namespace walsift {
namespace {

TEST(OptionNames, AreGivenInThePatternAndNotInTheUsersText) {
  set_option_namer([](std::string_view option) { return "/" + std::string(option); });
  EXPECT_EQ(worded("Pass <base-backup> {}, if 1 < 2 <> 3 <", "<start>"),
            "Pass /base-backup <start>, if 1 < 2 <> 3 <");
  set_option_namer(nullptr);
}

}  // namespace
}  // namespace walsift
