// Moves rows between shards, for a step that gives them another identity.
#pragma once

#include <deque>

#include "sink/clickhouse/ledger.h"
#include "sink/clickhouse/load_options.h"
#include "sink/clickhouse/replacement.h"

// Each shard first takes the step by itself, and then fetches the rows that are now its own from all shards.
// The ledgers say how far each has got (`LedgerPosition::kOffering` and so on):
//
//              a new key                               an attach or a detach
//   offering   the table is rebuilt, with its rows     the rows that move are copied to a side table
//   gathered   a side table has the shard's share      the table has the shard's share of them
//   placing    that takes the table's place            the side table is dropped
//
// A shard gathers only while all are offering or gathered, and places only once all have gathered. So no row
// is given up before its new shard has it, and each stage can be begun again.
//
// A shard that has lost the table is excused: it waits like one that has gathered, and the others do without
// its rows. It has asked for the table to be loaded again, which replaces the rows on all shards.
// One that has lost only the side table asks for the same, and takes part with what it has.
namespace walsift {

class RowMove {
 public:
  // Whether the context's entry needs one. For an attach, ask before its first statement.
  static bool is_needed(const StepContext& context);
  // Whether other shards may need one, for a shard that cannot tell by its tables.
  static bool may_be_needed(const Target& target, const Entry& entry);

  // `all` are the options as they were given, and `client` is the context's shard.
  RowMove(const LoadOptions& all, Client& client, StepContext context);

  // For an attach. A new key needs only the step's usual statements.
  std::vector<Statement> plan_offer() const;

  // Whether the side table is gone, and is needed at this stage. Throws if the table itself is gone.
  bool lacks_side_table(std::uint32_t stage) const;

  // Whether all other shards have reached this stage. Throws if one no longer has rows that this shard lacks.
  bool others_have_reached(std::uint32_t stage);

  std::vector<Statement> plan_own_share() const;
  // False if one of them has lost its table, and is yet to notice.
  bool fetch_share_of_others();
  // What follows the fetching.
  std::vector<Statement> plan_check() const;

  std::vector<Statement> plan_placing() const;
  std::vector<Statement> plan_withdrawal() const;  // of a shard that is excused

 private:
  struct Peer {
    explicit Peer(LoadOptions own) : options(std::move(own)) {}

    LoadOptions options;
    Client client{options.connection};
  };

  bool is_attach() const { return std::holds_alternative<CopyStep>(context_.entry.action); }
  std::string offered() const { return is_attach() ? side_ : context_.table(); }
  std::string gathering() const { return is_attach() ? context_.table() : side_; }
  TableDefinition require(const std::string& name) const;
  void fetch_share(Peer& peer, const TableDefinition& into);

  const LoadOptions& all_;
  Client& client_;
  const StepContext context_;
  const std::string side_;
  std::deque<Peer> peers_;  // those that are not excused
  std::uint64_t rows_of_others_ = 0;
};

}  // namespace walsift
