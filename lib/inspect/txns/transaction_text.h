// Transactions as a table for people.
#pragma once

#include <array>

#include "base/terminal.h"
#include "inspect/txns/advice.h"
#include "inspect/txns/transaction_filter.h"

namespace walsift {

// Prints transactions as a table, and then what stands out among them.
class TransactionText {
 public:
  TransactionText(const Advice& advice, const TransactionFilter& filter, Palette palette)
      : advice_(advice), filter_(filter), palette_(palette) {}

  void print(const Transaction& transaction, Buffer& out);
  void finish(Buffer& out);

 private:
  std::uint64_t count(Fate outcome) const { return counts_.at(static_cast<std::size_t>(outcome)); }
  std::uint64_t total() const;
  void print_changes(const Transaction& transaction, Buffer& out) const;
  void note(const Transaction& transaction);
  std::uint64_t loss(const Transaction& transaction) const;

  void print_summary(Buffer& out) const;
  void print_prepared(const Transaction& transaction, Buffer& out) const;
  void print_loss(const Transaction& transaction, Buffer& out) const;
  void print_item(std::string_view label, std::string_view text, Buffer& out) const;

  const Advice& advice_;
  const TransactionFilter& filter_;
  Palette palette_;

  std::array<std::uint64_t, 4> counts_{};
  bool any_partial_ = false;
  Transaction largest_, longest_;
  std::vector<Transaction> prepared_;
  std::vector<Transaction> losses_;  // the worst few
  std::uint64_t loss_count_ = 0;
};

}  // namespace walsift
