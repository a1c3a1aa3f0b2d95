#include "catalog/source/publication.h"

#include <fmt/core.h>

#include <algorithm>

#include "catalog/source/connection.h"
#include "pg/types/type.h"

namespace walsift {
namespace {

constexpr int kFirstMajorWithFilters = 15;
constexpr int kFirstMajorWithExcept = 19;

// In an entry, a bare * or ? would be a wildcard.
std::string quoted(std::string_view column) {
  return fmt::format(R"('"' || replace({}, '"', '""') || '"')", column);
}

constexpr std::string_view kClauses = R"(
  coalesce(' (' || (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                    WHERE attrelid = prrelid AND attnum = ANY (prattrs)) || ')', '') ||
  coalesce(' WHERE (' || pg_get_expr(prqual, prrelid) || ')', ''))";

// Gives a publication's oid and one of its entries.
std::string entries_query(int major) {
  const bool filters = major >= kFirstMajorWithFilters;
  std::string sql = fmt::format(R"(
    SELECT oid, '*.*' FROM pg_publication WHERE puballtables UNION ALL
    SELECT prpubid, {} || '.' || {} || {} FROM pg_publication_rel
      JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace)",
                                quoted("nspname"), quoted("relname"), filters ? kClauses : "''");
  if (major >= kFirstMajorWithExcept) sql += " WHERE NOT prexcept";
  if (!filters) return sql;
  return sql + fmt::format(R"( UNION ALL
    SELECT pnpubid, {} || '.*' FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid)",
                           quoted("nspname"));
}

void add_excepted(Connection& connection, const Encoding& encoding, std::vector<Publication>& publications) {
  const QueryResult result = connection.query(R"(
    SELECT pubname, prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
    WHERE prexcept ORDER BY prrelid)");
  for (int i = 0; i < result.rows(); ++i) {
    const auto owner =
        std::ranges::find(publications, to_utf8(encoding, result.text(i, 0)), &Publication::name);
    if (owner != publications.end())
      owner->excepted.push_back(static_cast<Oid>(std::stoul(std::string(result.text(i, 1)))));
  }
}

}  // namespace

std::vector<Publication> query_publications(Connection& connection, const Encoding& encoding) {
  const QueryResult result = connection.query(fmt::format(R"(
    SELECT pubname, to_jsonb(p) ->> 'pubviaroot', entry
    FROM pg_publication p LEFT JOIN ({}) e (owner, entry) ON owner = p.oid ORDER BY pubname, entry)",
                                                          entries_query(connection.major())));
  std::vector<Publication> publications;
  for (int i = 0; i < result.rows(); ++i) {
    const std::string name = to_utf8(encoding, result.text(i, 0));
    if (publications.empty() || publications.back().name != name) {
      publications.push_back({.name = name, .via_root = result.text(i, 1) == "true"});
    }
    if (const auto entry = result.at(i, 2)) publications.back().entries.push_back(to_utf8(encoding, *entry));
  }
  if (connection.major() >= kFirstMajorWithExcept) add_excepted(connection, encoding, publications);
  return publications;
}

}  // namespace walsift
