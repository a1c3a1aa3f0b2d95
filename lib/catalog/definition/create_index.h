// Indexes, the constraints that they enforce, and extended statistics.
#pragma once

#include "catalog/definition/draft.h"

namespace walsift {

// The key of an index or of a partitioned table, as both store it.
struct StoredKey {
  std::vector<std::int16_t> columns;  // 0 stands for the next expression
  std::string_view expressions;
  std::vector<Oid> collations, operator_classes;
  std::vector<std::vector<std::string>> class_options;  // of the first so many
};

// "COLUMN [COLLATE NAME] [OPERATOR CLASS]" for each operator class.
std::vector<std::string> key_elements(Draft& draft, const DraftTable& table, const StoredKey& key,
                                      Uses& uses);

// Call it for a table's partitions first.
void create_indexes(Draft& draft, const DraftTable& table);
void create_statistics(Draft& draft, const DraftTable& table);

}  // namespace walsift
