// The names that values of the reg* types stand for, as a catalog has them.
#pragma once

#include <array>
#include <set>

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
    Oid schema{};   // 0 for an object that lies in none
    Oid element{};  // of an array type

    bool operator==(const Entry&) const = default;
  };
  using Named = std::pair<Key, Entry>;
  using Shard = std::map<Key, Entry>;

  static std::size_t shard_of(Key key) { return raw(key.second) % kShards; }
  template <class Row>
  std::optional<Named> describe(const Row& row) const;
  std::optional<Named> describe(const std::optional<CatalogRow>& row) const;
  const Entry* find(Key key) const;

  int major_;
  std::shared_ptr<const Encoding> encoding_;
  std::array<std::shared_ptr<const Shard>, kShards> shards_;
  // The names in pg_catalog, which hide those in public. Its objects do not change.
  std::shared_ptr<const std::set<std::pair<Oid, std::string>>> system_names_;
};

}  // namespace walsift
