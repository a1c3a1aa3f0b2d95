#include "sink/export/designed_layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/crc32c.h"
#include "base/human.h"
#include "base/option_names.h"
#include "sink/columnar/hash_key.h"
#include "sink/columnar/recoder.h"
#include "sink/export/manifest.h"
#include "sink/export/output_names.h"

namespace walsift {
namespace {

// One letter is wrong, missing, added, or swapped with the next. Short names are too often that alike.
bool is_slip_for(const std::string& typed, const std::string& name) {
  const std::string a = to_lower(typed), b = to_lower(name);
  const auto [from_a, from_b] = std::ranges::mismatch(a, b);
  const auto [to_a, to_b] = std::mismatch(a.rbegin(), std::make_reverse_iterator(from_a), b.rbegin(),
                                          std::make_reverse_iterator(from_b));
  const std::string_view rest_a(from_a, to_a.base()), rest_b(from_b, to_b.base());
  const bool is_swap = rest_a.size() == 2 && std::ranges::is_permutation(rest_a, rest_b);
  return a == b || is_swap || (b.size() >= 5 && rest_a.size() <= 1 && rest_b.size() <= 1);
}

std::uint32_t checksum_of(const TableDesign& design) {
  std::string text = fmt::format("{}\n{}\n{}\n{}", static_cast<int>(design.mode.value_or(Mode::kCurrent)),
                                 design.partition_by.text, design.ttl.text, fmt::join(design.settings, ","));
  for (const DesignExpression& item : design.order_by) text += "\n" + item.text;
  for (const ColumnDesign& column : design.columns)
    text += fmt::format("\n{} {} {} {}", column.name, column.type, column.codec, column.hash.value_or(false));
  return crc32c(to_bytes(text)) | 1;
}

// ClickHouse cannot sort by it.
bool is_json(const Field& field) { return field.stored_as.find("JSON") != std::string::npos; }

// The design that names this very table, and so should suit it. A pattern's defaults need not.
TableDesign own_design(const Designs& designs, const DesignTies& ties, const TableDesign& merged) {
  const auto own = std::ranges::find(designs.tables, merged.pattern, &TableDesign::pattern);
  return own != designs.tables.end() && own->pattern.text() == ties.named_by ? *own : TableDesign{};
}

class LayoutDesigner {
 public:
  LayoutDesigner(const Designs& designs, const DesignTies& ties, const Table& root, Layout usual,
                 std::vector<Misfit>& misfits)
      : design_(merged_design(designs, ties)),
        for_parquet_(designs.for_parquet),
        own_(own_design(designs, ties, design_)),
        ties_(ties),
        root_(root),
        layout_(std::move(usual)),
        misfits_(misfits) {}

  Layout make() {
    const Layout usual = layout_;
    for (const Binding::ColumnName& tie : ties_.columns) {
      const auto column = std::ranges::find(design_.columns, tie.name, &ColumnDesign::name);
      if (column != design_.columns.end() && column->hash == true) hash(tie.number);
    }
    for (const ColumnDesign& column : design_.columns) design_column(column);
    if (!for_parquet_) arrange();
    if (layout_ != usual) layout_.design.checksum = checksum_of(design_);
    return std::move(layout_);
  }

 private:
  Field* field_of(std::int16_t number) {
    const auto found = std::ranges::find(layout_.columns, number, &Field::number);
    return found == layout_.columns.end() ? nullptr : &*found;
  }

  Field* field_named(const std::string& name) {
    const Column* const column = ties_.column(root_, name);
    return column != nullptr ? field_of(column->number) : nullptr;
  }

  bool was_tied(const std::string& name) const {
    return std::ranges::count(ties_.columns, name, &Binding::ColumnName::name) > 0;
  }

  const ColumnDesign* own_column(const std::string& name) const {
    const auto found = std::ranges::find(own_.columns, name, &ColumnDesign::name);
    return found == own_.columns.end() ? nullptr : &*found;
  }

  bool is_own(std::string_view key) const {
    if (key == "order-by") return !own_.order_by.empty();
    return !(key == "ttl" ? own_.ttl : own_.partition_by).text.empty();
  }

  void misfit(std::string_view cause, std::string remedy, bool may_be_a_slip) {
    misfits_.push_back({design_.place, fmt::format("in the design of {}, {}", root_.qualified_name(), cause),
                        std::move(remedy), may_be_a_slip});
  }

  void hash(std::int16_t number) {
    Field* const field = field_of(number);
    if (field == nullptr) return;
    field->type = {.scalar = Scalar::kText, .nullable = !root_.column(number)->not_null};
    field->hash = HashKey::of_process().id();
  }

  void design_column(const ColumnDesign& column) {
    Field* const field = field_named(column.name);
    if (field == nullptr) return note_absent(column);
    if (!for_parquet_) field->codec = column.codec;
    if (!column.type.empty()) choose_type(column.name, column.type, *root_.column(field->number), *field);
  }

  // It may be added later. But a slip must not let the values out in the clear.
  void note_absent(const ColumnDesign& column) {
    if (own_.place.empty() || was_tied(column.name)) return;
    const auto meant = std::ranges::find_if(root_.columns, [&](const Column& each) {
      return is_slip_for(column.name, each.name) &&
             std::ranges::count(design_.columns, each.name, &ColumnDesign::name) == 0;
    });
    const bool is_slip = meant != root_.columns.end();
    if (own_column(column.name) == nullptr && !(is_slip && column.hash == true)) return;
    misfit(fmt::format("there is no column {} so far", column.name),
           is_slip ? fmt::format("Did you mean {}?", meant->name) : "", is_slip && column.hash == true);
  }

  void choose_type(const std::string& name, const std::string& text, const Column& column, Field& field) {
    ChosenType type = parse_chosen_type(text);
    const bool is_text = type.carrier.scalar == Scalar::kText && type.carrier.shape == Shape::kSingle;
    const bool takes_hash = is_text && (type.stored_as.empty() || type.most == 64);
    if (field.hash.empty() ? !suits(*column.type, type) : !takes_hash) {
      const ColumnDesign* const own = own_column(name);
      return misfit(fmt::format("{} is no type for the column {}, which is {}", text, column.name,
                                field.hash.empty() ? type_name(*column.type, column.typmod) : "hashed"),
                    "Choose another type.", own != nullptr && !own->type.empty());
    }
    const bool is_alike = type.carrier.shape == field.type.shape;
    if (is_alike && is_timestamp(type.carrier.scalar) && is_timestamp(field.type.scalar))
      type.carrier.scalar = field.type.scalar;
    if (is_alike && field.type.scalar == Scalar::kBinary && type.limit != ChosenType::Limit::kLabels &&
        type.carrier.scalar == Scalar::kText)
      type.carrier.scalar = Scalar::kBinary;
    field.stored_as = for_parquet_ ? "" : type.stored_as;
    field.low_cardinality = type.low_cardinality && !for_parquet_;
    field.chosen = type.carrier != field.type || !field.stored_as.empty();
    field.type = type.carrier;
  }

  // In a table that replaces rows, our own columns differ between a row and the marker that is to hide it.
  bool can_read(const std::string& name, std::string_view key, bool places) {
    if (const Field* const field = field_named(name)) {
      if (!places || !is_json(*field)) return true;
      misfit(fmt::format("{} cannot read the JSON column {}", key, name), "", is_own(key));
    } else if (is_reserved_column(name)) {
      if (!places || name == "_rel" || design_.mode == Mode::kHistory) return true;
      misfit(fmt::format("{} cannot read {}", key, name), "Only a table with mode = \"history\" can.",
             is_own(key));
    } else if (is_own(key) || was_tied(name)) {
      std::vector<std::string> names;
      for (const Field& each : layout_.columns) names.push_back(each.name);
      const std::optional<std::string> nearest = nearest_name(name, names);
      misfit(fmt::format("{} reads {}, which is no exported column", key, name),
             nearest ? fmt::format("Did you mean {}?", *nearest) : "",
             is_own(key) && (!was_tied(name) || ties_.column(root_, name) != nullptr));
    }
    return false;
  }

  // Empty if it is left out.
  std::string take(const DesignExpression& expression, std::string_view key, bool places) {
    if (!std::ranges::all_of(expression.names, [&](const auto& name) { return can_read(name, key, places); }))
      return {};
    Arrangement& design = layout_.design;
    for (const std::string& name : expression.names) {
      const Field* const field = field_named(name);
      if (field == nullptr) continue;
      if (std::ranges::count(design.names, name, &Arrangement::Name::written) == 0)
        design.names.push_back({name, field->number});
      if (places && std::ranges::count(design.placing, field->number) == 0)
        design.placing.push_back(field->number);
    }
    return expression.text;
  }

  // A version that expired before an older one of the same identity would bring that one back.
  void place_by_ttl() {
    DesignExpression deciding{design_.ttl.text, design_.ttl.expiring};
    std::erase_if(deciding.names, [this](const std::string& name) {
      const Field* const field = field_named(name);
      return field == nullptr || layout_.is_key(*field);
    });
    layout_.design.ttl = take(deciding, "ttl", true);
  }

  void arrange() {
    Arrangement& design = layout_.design;
    design.mode = design_.mode.value_or(Mode::kCurrent);
    design.settings = design_.settings;
    for (const DesignExpression& item : design_.order_by) {
      if (std::string text = take(item, "order-by", true); !text.empty())
        design.order_by.push_back(std::move(text));
    }
    design.partition_by = take(design_.partition_by, "partition-by", true);
    if (!design_.ttl.hazard.empty() && design.mode != Mode::kHistory) {
      return misfit(
          fmt::format("ttl {}, so it could delete a row's latest version and bring an older one back",
                      design_.ttl.hazard),
          "Let it read the source's columns, or take its moment from _commit_ts. A table with mode = "
          "\"history\" takes any ttl. To remove deleted rows, see \"Expiry\" in design.md.",
          is_own("ttl"));
    }
    design.ttl = take(design_.ttl, "ttl", false);
    if (!design.ttl.empty() && design.mode != Mode::kHistory) place_by_ttl();
  }

  const TableDesign design_;
  const bool for_parquet_;
  const TableDesign own_;
  const DesignTies& ties_;
  const Table& root_;
  Layout layout_;
  std::vector<Misfit>& misfits_;
};

Misfit idle_design(const Designs& designs, const TableDesign& design,
                   std::span<const std::shared_ptr<const Table>> tables) {
  const std::string name = design.pattern.text();
  Misfit misfit{design.place, fmt::format("there is no table {} so far", name)};
  for (const auto& table : tables) {
    const auto matches = [&](const TableDesign& each) {
      return !each.pattern.has_wildcard() && each.pattern.matches(table->schema, table->name);
    };
    if (matches(design)) {
      return {design.place, fmt::format("{} is a partition, and is exported as a part of its table", name),
              fmt::format("Give the design to {}.", table->root().qualified_name()), design.hashes()};
    }
    const bool is_slip =
        design.pattern.name.text() == table->name || (design.pattern.schema.text() == table->schema &&
                                                      is_slip_for(design.pattern.name.text(), table->name));
    if (!is_slip || std::ranges::any_of(designs.tables, matches)) continue;
    misfit.remedy = fmt::format("Did you mean {}?", table->qualified_name());
    misfit.may_be_a_slip = design.hashes();
  }
  return misfit;
}

}  // namespace

Layout designed_layout(const Designs& designs, const DesignTies& ties, const Table& root, Layout usual,
                       std::vector<Misfit>& misfits) {
  if (ties.designs.empty()) return usual;
  return LayoutDesigner(designs, ties, root, std::move(usual), misfits).make();
}

Layout expiring_by(Layout layout, std::span<const std::int16_t> numbers) {
  Arrangement& design = layout.design;
  for (const std::int16_t number : numbers) {
    const Field* const field = layout.find(number);
    if (field == nullptr || layout.is_identity(*field) || design.mode == Mode::kHistory || is_json(*field))
      continue;
    design.placing.push_back(number);
    design.expiring.push_back(number);
    design.checksum |= 1;  // as that of any design is
  }
  return layout;
}

std::vector<Misfit> idle_designs(const Designs& designs, std::span<const std::shared_ptr<const Table>> tables,
                                 const std::vector<std::string>& tied) {
  std::vector<Misfit> misfits;
  for (const TableDesign& design : designs.tables) {
    const auto matches = [&](const auto& table) {
      return !table->parent && design.pattern.matches(table->schema, table->name);
    };
    if (!design.pattern.has_wildcard() && std::ranges::count(tied, design.pattern.text()) == 0 &&
        std::ranges::none_of(tables, matches))
      misfits.push_back(idle_design(designs, design, tables));
  }
  return misfits;
}

std::vector<IdlePlace> idle_places(const Designs& designs,
                                   std::span<const std::shared_ptr<const Table>> selected) {
  std::vector<IdlePlace> places;
  for (const TableDesign& design : designs.tables) {
    const auto matches = [&](const auto& table) {
      return design.pattern.matches(table->root().schema, table->root().name);
    };
    if (!design.pattern.has_wildcard() && !(design.name + design.database).empty() &&
        std::ranges::none_of(selected, matches))
      places.push_back({design.pattern.text(), design.name, design.database});
  }
  return places;
}

bool has_same_cells(const Layout& before, const Layout& after) {
  return before.key == after.key &&
         std::ranges::equal(before.columns, after.columns, [](const Field& a, const Field& b) {
           return a.number == b.number && a.type == b.type && a.stored_as == b.stored_as && a.hash == b.hash;
         });
}

void check_design_change(const Designs& designs, const DesignTies& ties, const Table& root,
                         const Layout& before, const Layout& after) {
  const auto is_reloaded = [&](const TablePattern& each) { return each.matches(root.schema, root.name); };
  if (std::ranges::any_of(designs.reloaded, is_reloaded)) return;
  const TableDesign design = merged_design(designs, ties);
  for (const Field& then : before.columns) {
    const Field* const now = after.find(then.number);
    if (then.hash.empty() || now == nullptr || now->hash == then.hash) continue;
    const std::string column = root.qualified_name() + "." + root.column(then.number)->name;
    if (!now->hash.empty()) {
      throw Error(fmt::format("WALSIFT_HASH_KEY is not the key that {} was hashed with", column),
                  worded("Set it to that key. To hash all values with the new one, add <reload> {}.",
                         entry_word(root)));
    }
    const auto says_so = [&](const ColumnDesign& each) {
      return each.hash == false && ties.column(root, each.name) == root.column(then.number);
    };
    if (std::ranges::any_of(design.columns, says_so)) continue;
    throw UsageError(fmt::format("{} was hashed, and its design no longer says so", column),
                     "Put that back. If its values are to be exported in the clear, write hash = false.");
  }
}

}  // namespace walsift
