// Every record type of one major, ready to decode and print.
#pragma once

#include <array>
#include <deque>
#include <string_view>

#include "inspect/common/fields.h"
#include "inspect/dump/forms/form.h"
#include "inspect/dump/struct_layout.h"
#include "inspect/dump/wording.h"
#include "pg/record/rmgr_names.h"

namespace walsift {

// A form, made ready for one major.
class RecordType {
 public:
  RecordType(const Form& form, int major);

  // Replaces the content of `out`. Throws if the record is too short for what it announces.
  void decode(const Record& record, Fields& out) const;
  const Wording& wording() const { return wording_; }

 private:
  const Form* form_;
  StructLayout layout_;
  Wording wording_;
};

// The record types of one major. Any thread may use it.
class RecordTypes {
 public:
  explicit RecordTypes(const Major& major);

  // An unknown type has no fields and no words.
  const RecordType& of(Rmgr rmgr, std::uint8_t info) const {
    const auto id = static_cast<std::size_t>(rmgr);
    return id < kBuiltinRmgrs ? *by_code_[id][info >> 4] : *custom_;
  }

 private:
  void add(const Form& form, const Major& major);

  std::deque<RecordType> types_;
  std::array<std::array<const RecordType*, 16>, kBuiltinRmgrs> by_code_{};
  const RecordType* custom_;
};

}  // namespace walsift
