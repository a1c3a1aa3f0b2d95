// Turns the reader's faults into findings.
#pragma once

#include "inspect/verify/findings.h"

namespace walsift {

Impact impact_at(const ArchiveHealth& health, const Lineage& lineage, Lsn reached,
                 std::optional<Lsn> resumes);

// What the reader's fault means to a user: its code, what a server would log, and the remedy.
Finding describe_break(const Archive& archive, const ArchiveHealth& health, const Lineage& lineage,
                       const WalBreak& at, ThreadPool& pool);

}  // namespace walsift
