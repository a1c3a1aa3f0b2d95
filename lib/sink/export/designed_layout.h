// A table's layout as the user's design has it.
#pragma once

#include "sink/export/design_ties.h"

namespace walsift {

// A part of a design that does not suit the table as it is now, and is left out.
struct Misfit {
  std::string place, cause, remedy;
  bool may_be_a_slip = false;  // no migration explains it
};

// Never throws for a misfit, as the design must outlast any migration.
Layout designed_layout(const Designs& designs, const DesignTies& ties, const Table& root, Layout usual,
                       std::vector<Misfit>& misfits);

// Makes the columns part of a row's identity, as they would be if the TTL that reads them were a design's.
Layout expiring_by(Layout layout, std::span<const std::int16_t> numbers);

// The designs that name no table among these.
std::vector<Misfit> idle_designs(const Designs& designs, std::span<const std::shared_ptr<const Table>> tables,
                                 const std::vector<std::string>& tied);

struct IdlePlace;
std::vector<IdlePlace> idle_places(const Designs& designs,
                                   std::span<const std::shared_ptr<const Table>> selected);

// Whether the rows of `before` serve for `after`, so that the source need not supply them again.
bool has_same_cells(const Layout& before, const Layout& after);

// Throws where a change would let clear values or unlike hashes out, and nothing says that it is meant.
void check_design_change(const Designs& designs, const DesignTies& ties, const Table& root,
                         const Layout& before, const Layout& after);

}  // namespace walsift
