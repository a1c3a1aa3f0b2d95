// Stored trees as text.
#pragma once

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "pg/types/printers.h"

namespace walsift {

// Prints a stored expression without recursion, so that no depth can exhaust the stack.
template <class Node>
class TreeText {
 public:
  void add(std::string_view text) { pending_.emplace_back(std::string(text)); }
  void add(Node node) { pending_.emplace_back(node); }

  // `expand` is called for each node, and adds its text and its children in order. A stored tree whose
  // offsets lead to more than `max_nodes` must contain a cycle or share a branch.
  template <class Expand>
  void print(const Type& type, std::size_t max_nodes, Buffer& out, Expand expand) {
    std::ranges::reverse(pending_);
    while (!pending_.empty()) {
      const auto piece = std::move(pending_.back());
      pending_.pop_back();
      if (const auto* const text = std::get_if<std::string>(&piece)) {
        out.append(*text);
        continue;
      }
      if (max_nodes-- == 0) throw_malformed(type.name);
      const std::ptrdiff_t older = std::ssize(pending_);
      expand(std::get<Node>(piece));
      std::reverse(pending_.begin() + older, pending_.end());
    }
  }

 private:
  std::vector<std::variant<std::string, Node>> pending_;
};

}  // namespace walsift
