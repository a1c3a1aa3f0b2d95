// The names that values of the reg* types stand for, as a catalog has them.
#pragma once

#include <array>

#include "catalog/catalog.h"
#include "pg/types/type.h"

namespace walsift {

// Immutable, so that a row is printed with the names of its own moment. The next version shares all but a
// small part with it.
class CatalogDirectory final : public ObjectDirectory {
 public:
  CatalogDirectory(const Catalog& catalog, std::shared_ptr<const Encoding> encoding);

  // Whether the catalog has the objects of this reg* type.
  static bool serves(const Catalog& catalog, Oid reference_type);

  // Null if the change touches no name.
  std::shared_ptr<const CatalogDirectory> after(const CatalogChange& change) const;

  std::optional<std::string> name(Oid reference_type, Oid object, bool qualified) const override;

 private:
  static constexpr std::size_t kShards = 256;

  using Key = std::pair<Oid, Oid>;  // the reg* type, and the object
  struct Entry {
    std::string name;
    Oid schema{};                // 0 for an object that lies in none
    Oid element{};               // of an array type
    std::vector<Oid> arguments;  // of a function or an operator
    // Of a collation, which may share its name and schema with those for other encodings.
    enum class Fit : std::uint8_t { kExact, kAnyEncoding, kNone } fit{};
    bool unproven = false;

    bool operator==(const Entry&) const = default;
  };
  using Named = std::pair<Key, Entry>;
  // An object lies in one shard by its oid, and in one by its name.
  struct Shard {
    std::map<Key, Entry> entries;
    std::multimap<std::string, Key> keys;
  };

  static std::size_t shard_of(Key key) { return raw(key.second) % kShards; }
  static std::size_t shard_of(const std::string& name) { return std::hash<std::string>{}(name) % kShards; }
  template <class Row>
  std::optional<Named> describe(const Row& row) const;
  std::optional<Named> describe(const std::optional<CatalogRow>& row) const;
  Entry::Fit fit_of(const CollationRow& collation) const;
  const Entry* find(Key key) const;
  bool is_on_path(const Entry& entry) const;

  enum class Lookup : std::uint8_t { kFindsIt, kNeedsSchema, kFails, kUnknown };
  Lookup look_up(Key key, const Entry& entry, bool has_arguments, bool with_schema) const;
  std::optional<std::string> argument_list(const Entry& entry, bool qualified) const;

  int major_, encoding_id_;
  std::shared_ptr<const Encoding> encoding_;
  std::array<std::shared_ptr<const Shard>, kShards> shards_;
};

}  // namespace walsift
