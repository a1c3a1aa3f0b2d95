#include "pg/record/rmgr_names.h"

#include <fmt/core.h>
#include <strings.h>

#include <array>
#include <limits>
#include <string>
#include <vector>

namespace walsift {
namespace {

using enum Rmgr;

constexpr std::array<std::string_view, kBuiltinRmgrs> kRmgrNames = {
    "XLOG",       "Transaction",   "Storage", "CLOG",     "Database",
    "Tablespace", "MultiXact",     "RelMap",  "Standby",  "Heap2",
    "Heap",       "Btree",         "Hash",    "Gin",      "Gist",
    "Sequence",   "SPGist",        "BRIN",    "CommitTs", "ReplicationOrigin",
    "Generic",    "LogicalMessage"};

struct RecordType {
  Rmgr rmgr;
  std::uint8_t code;
  std::string_view name;
  int first_major = 0;
  int last_major = std::numeric_limits<int>::max();
};

constexpr auto kRecordTypes = std::to_array<RecordType>({
    {kXlog, 0x00, "CHECKPOINT_SHUTDOWN"},
    {kXlog, 0x10, "CHECKPOINT_ONLINE"},
    {kXlog, 0x20, "NOOP"},
    {kXlog, 0x30, "NEXTOID"},
    {kXlog, 0x40, "SWITCH"},
    {kXlog, 0x50, "BACKUP_END"},
    {kXlog, 0x60, "PARAMETER_CHANGE"},
    {kXlog, 0x70, "RESTORE_POINT"},
    {kXlog, 0x80, "FPW_CHANGE"},
    {kXlog, 0x90, "END_OF_RECOVERY"},
    {kXlog, 0xA0, "FPI_FOR_HINT"},
    {kXlog, 0xB0, "FPI"},
    {kXlog, 0xC0, "ASSIGN_LSN", 19},
    {kXlog, 0xD0, "OVERWRITE_CONTRECORD"},
    {kXlog, 0xE0, "CHECKPOINT_REDO", 17},
    {kXlog, 0xF0, "LOGICAL_DECODING_STATUS_CHANGE", 19},
    {kTransaction, 0x00, "COMMIT"},
    {kTransaction, 0x10, "PREPARE"},
    {kTransaction, 0x20, "ABORT"},
    {kTransaction, 0x30, "COMMIT_PREPARED"},
    {kTransaction, 0x40, "ABORT_PREPARED"},
    {kTransaction, 0x50, "ASSIGNMENT"},
    {kTransaction, 0x60, "INVALIDATION", 14},
    {kStorage, 0x10, "CREATE"},
    {kStorage, 0x20, "TRUNCATE"},
    {kClog, 0x00, "ZEROPAGE"},
    {kClog, 0x10, "TRUNCATE"},
    {kDatabase, 0x00, "CREATE", 12, 14},
    {kDatabase, 0x10, "DROP", 12, 14},
    {kDatabase, 0x00, "CREATE_FILE_COPY", 15},
    {kDatabase, 0x10, "CREATE_WAL_LOG", 15},
    {kDatabase, 0x20, "DROP", 15},
    {kTablespace, 0x00, "CREATE"},
    {kTablespace, 0x10, "DROP"},
    {kMultiXact, 0x00, "ZERO_OFF_PAGE"},
    {kMultiXact, 0x10, "ZERO_MEM_PAGE"},
    {kMultiXact, 0x20, "CREATE_ID"},
    {kMultiXact, 0x30, "TRUNCATE_ID"},
    {kRelMap, 0x00, "UPDATE"},
    {kStandby, 0x00, "LOCK"},
    {kStandby, 0x10, "RUNNING_XACTS"},
    {kStandby, 0x20, "INVALIDATIONS"},
    {kHeap2, 0x00, "REWRITE"},
    {kHeap2, 0x10, "CLEAN", 12, 13},
    {kHeap2, 0x20, "FREEZE_PAGE", 12, 13},
    {kHeap2, 0x30, "CLEANUP_INFO", 12, 13},
    {kHeap2, 0x10, "PRUNE", 14, 16},
    {kHeap2, 0x20, "VACUUM", 14, 16},
    {kHeap2, 0x30, "FREEZE_PAGE", 14, 16},
    {kHeap2, 0x10, "PRUNE_ON_ACCESS", 17},
    {kHeap2, 0x20, "PRUNE_VACUUM_SCAN", 17},
    {kHeap2, 0x30, "PRUNE_VACUUM_CLEANUP", 17},
    {kHeap2, 0x40, "VISIBLE", 12, 18},
    {kHeap2, 0x50, "MULTI_INSERT"},
    {kHeap2, 0xD0, "MULTI_INSERT+INIT"},
    {kHeap2, 0x60, "LOCK_UPDATED"},
    {kHeap2, 0x70, "NEW_CID"},
    {kHeap, 0x00, "INSERT"},
    {kHeap, 0x80, "INSERT+INIT"},
    {kHeap, 0x10, "DELETE"},
    {kHeap, 0x20, "UPDATE"},
    {kHeap, 0xA0, "UPDATE+INIT"},
    {kHeap, 0x30, "TRUNCATE"},
    {kHeap, 0x40, "HOT_UPDATE"},
    {kHeap, 0xC0, "HOT_UPDATE+INIT"},
    {kHeap, 0x50, "HEAP_CONFIRM"},
    {kHeap, 0x60, "LOCK"},
    {kHeap, 0x70, "INPLACE"},
    {kBtree, 0x00, "INSERT_LEAF"},
    {kBtree, 0x10, "INSERT_UPPER"},
    {kBtree, 0x20, "INSERT_META"},
    {kBtree, 0x30, "SPLIT_L"},
    {kBtree, 0x40, "SPLIT_R"},
    {kBtree, 0x50, "INSERT_POST", 13},
    {kBtree, 0x60, "DEDUP", 13},
    {kBtree, 0x70, "DELETE"},
    {kBtree, 0x80, "UNLINK_PAGE"},
    {kBtree, 0x90, "UNLINK_PAGE_META"},
    {kBtree, 0xA0, "NEWROOT"},
    {kBtree, 0xB0, "MARK_PAGE_HALFDEAD"},
    {kBtree, 0xC0, "VACUUM"},
    {kBtree, 0xD0, "REUSE_PAGE"},
    {kBtree, 0xE0, "META_CLEANUP"},
    {kHash, 0x00, "INIT_META_PAGE"},
    {kHash, 0x10, "INIT_BITMAP_PAGE"},
    {kHash, 0x20, "INSERT"},
    {kHash, 0x30, "ADD_OVFL_PAGE"},
    {kHash, 0x40, "SPLIT_ALLOCATE_PAGE"},
    {kHash, 0x50, "SPLIT_PAGE"},
    {kHash, 0x60, "SPLIT_COMPLETE"},
    {kHash, 0x70, "MOVE_PAGE_CONTENTS"},
    {kHash, 0x80, "SQUEEZE_PAGE"},
    {kHash, 0x90, "DELETE"},
    {kHash, 0xA0, "SPLIT_CLEANUP"},
    {kHash, 0xB0, "UPDATE_META_PAGE"},
    {kHash, 0xC0, "VACUUM_ONE_PAGE"},
    {kGin, 0x10, "CREATE_PTREE"},
    {kGin, 0x20, "INSERT"},
    {kGin, 0x30, "SPLIT"},
    {kGin, 0x40, "VACUUM_PAGE"},
    {kGin, 0x50, "DELETE_PAGE"},
    {kGin, 0x60, "UPDATE_META_PAGE"},
    {kGin, 0x70, "INSERT_LISTPAGE"},
    {kGin, 0x80, "DELETE_LISTPAGE"},
    {kGin, 0x90, "VACUUM_DATA_LEAF_PAGE"},
    {kGist, 0x00, "PAGE_UPDATE"},
    {kGist, 0x10, "DELETE"},
    {kGist, 0x20, "PAGE_REUSE"},
    {kGist, 0x30, "PAGE_SPLIT"},
    {kGist, 0x60, "PAGE_DELETE"},
    {kGist, 0x70, "ASSIGN_LSN", 13, 18},
    {kSequence, 0x00, "LOG"},
    {kSpGist, 0x10, "ADD_LEAF"},
    {kSpGist, 0x20, "MOVE_LEAFS"},
    {kSpGist, 0x30, "ADD_NODE"},
    {kSpGist, 0x40, "SPLIT_TUPLE"},
    {kSpGist, 0x50, "PICKSPLIT"},
    {kSpGist, 0x60, "VACUUM_LEAF"},
    {kSpGist, 0x70, "VACUUM_ROOT"},
    {kSpGist, 0x80, "VACUUM_REDIRECT"},
    {kBrin, 0x00, "CREATE_INDEX"},
    {kBrin, 0x10, "INSERT"},
    {kBrin, 0x90, "INSERT+INIT"},
    {kBrin, 0x20, "UPDATE"},
    {kBrin, 0xA0, "UPDATE+INIT"},
    {kBrin, 0x30, "SAMEPAGE_UPDATE"},
    {kBrin, 0x40, "REVMAP_EXTEND"},
    {kBrin, 0x50, "DESUMMARIZE"},
    {kCommitTs, 0x00, "ZEROPAGE"},
    {kCommitTs, 0x10, "TRUNCATE"},
    {kCommitTs, 0x20, "SETTS", 12, 13},
    {kReplicationOrigin, 0x00, "SET"},
    {kReplicationOrigin, 0x10, "DROP"},
    {kLogicalMessage, 0x00, "MESSAGE"},
});

// By resource manager, then by the high four bits of xl_info. Empty where there is no such type.
using TypeNames = std::array<std::array<std::string_view, 16>, kBuiltinRmgrs>;

TypeNames type_names_of(int major) {
  TypeNames names{};
  for (const RecordType& type : kRecordTypes) {
    if (major < type.first_major || major > type.last_major) continue;
    names[static_cast<std::size_t>(type.rmgr)][type.code >> 4] = type.name;
  }
  names[static_cast<std::size_t>(kGeneric)].fill("Generic");
  return names;
}

std::string_view known_name(const Major& major, Rmgr rmgr, std::uint8_t info) {
  static const std::vector<TypeNames> by_major = [] {
    std::vector<TypeNames> all;
    for (const Major& each : supported_majors()) all.push_back(type_names_of(each.number));
    return all;
  }();
  static const int first_major = supported_majors().front().number;
  const auto id = static_cast<std::size_t>(rmgr);
  if (id >= kBuiltinRmgrs) return {};
  return by_major[static_cast<std::size_t>(major.number - first_major)][id][record_type(rmgr, info) >> 4];
}

}  // namespace

std::string_view rmgr_name(Rmgr rmgr) {
  const auto id = static_cast<std::size_t>(rmgr);
  if (id < kBuiltinRmgrs) return kRmgrNames[id];
  static const auto custom = [] {
    std::array<std::string, 256> names;
    for (std::size_t each = 0; each < names.size(); ++each) names[each] = fmt::format("custom{:03}", each);
    return names;
  }();
  return custom[id];
}

std::optional<Rmgr> find_rmgr(std::string_view name) {
  for (std::size_t id = 0; id < 256; ++id) {
    if (id >= kBuiltinRmgrs && id < kFirstCustomRmgr) continue;
    const std::string_view candidate = rmgr_name(static_cast<Rmgr>(id));
    if (candidate.size() == name.size() && strncasecmp(candidate.data(), name.data(), name.size()) == 0) {
      return static_cast<Rmgr>(id);
    }
  }
  return std::nullopt;
}

std::string_view fork_name(Fork fork) {
  switch (fork) {
    case Fork::kMain: return "main";
    case Fork::kFreeSpace: return "fsm";
    case Fork::kVisibility: return "vm";
    case Fork::kInit: return "init";
  }
  return "?";
}

std::string_view record_type_name(const Major& major, Rmgr rmgr, std::uint8_t info) {
  if (const std::string_view name = known_name(major, rmgr, info); !name.empty()) return name;
  static const auto unknown = [] {
    std::array<std::string, 16> names;
    for (std::size_t code = 0; code < names.size(); ++code)
      names[code] = fmt::format("UNKNOWN ({:x})", code << 4);
    return names;
  }();
  return unknown[info >> 4];
}

}  // namespace walsift
