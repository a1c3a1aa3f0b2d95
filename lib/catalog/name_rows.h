// The catalog rows that shape no table, and only name what values of the reg* types refer to.
#pragma once

#include <string>
#include <vector>

#include "catalog/row_layout.h"

namespace walsift {

inline constexpr Oid kRegProc{24}, kRegProcedure{2202}, kRegOper{2203}, kRegOperator{2204},
    kRegCollation{4191};

struct SearchConfigurationRow : LaterRow {
  static constexpr const char* kName = "pg_ts_config";
  static constexpr Oid kOid{3602};

  Oid oid{};
  std::string name;
  Oid schema{};

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("cfgname", row.name, At(4));
    field("cfgnamespace", row.schema, At(68));
  }
};

struct SearchDictionaryRow : LaterRow {
  static constexpr const char* kName = "pg_ts_dict";
  static constexpr Oid kOid{3600};

  Oid oid{};
  std::string name;
  Oid schema{};

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("dictname", row.name, At(4));
    field("dictnamespace", row.schema, At(68));
  }
};

struct FunctionRow : OptionalRow {
  static constexpr const char* kName = "pg_proc";
  static constexpr Oid kOid{1255};
  static constexpr At kColumnCount = At(29).from(14, 30);
  static constexpr std::array kReferences = {kRegProc, kRegProcedure};

  Oid oid{};
  std::string name;
  Oid schema{};
  std::vector<Oid> arguments;

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("proname", row.name, At(4));
    field("pronamespace", row.schema, At(68));
    field("proargtypes", row.arguments, At(112));
  }
};

struct OperatorRow : OptionalRow {
  static constexpr const char* kName = "pg_operator";
  static constexpr Oid kOid{2617};
  static constexpr std::array kReferences = {kRegOper, kRegOperator};

  Oid oid{};
  std::string name;
  Oid schema{};
  Oid left{}, right{};  // 0 for none

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("oprname", row.name, At(4));
    field("oprnamespace", row.schema, At(68));
    field("oprleft", row.left, At(80));
    field("oprright", row.right, At(84));
  }
};

struct CollationRow : OptionalRow {
  static constexpr const char* kName = "pg_collation";
  static constexpr Oid kOid{3456};
  static constexpr std::array kReferences = {kRegCollation};
  static constexpr std::int32_t kAnyEncoding = -1;

  Oid oid{};
  std::string name;
  Oid schema{};
  char provider = 0;
  std::int32_t encoding = 0;

  RowKey key() const { return {oid}; }
  static void fields(auto& row, auto&& field) {
    field("oid", row.oid, At(0));
    field("collname", row.name, At(4));
    field("collnamespace", row.schema, At(68));
    field("collprovider", row.provider, At(76));
    field("collencoding", row.encoding, At(80));
  }
};

}  // namespace walsift
