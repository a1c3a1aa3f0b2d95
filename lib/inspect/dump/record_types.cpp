#include "inspect/dump/record_types.h"

#include <fmt/core.h>

namespace walsift {
namespace {

void custom_rmgr(const Record& record, ByteCursor& /*rest*/, Fields& out) {
  out.add("rmgr_id", static_cast<std::uint8_t>(record.rmgr()));
}

constexpr Form kUnknownForm{};
constexpr Form kCustomForm{.decode = custom_rmgr, .wording = {{{12, "rmid: <rmgr_id>"}}}};

std::string_view text_for(const ByMajor& choices, int major) {
  std::string_view text;
  for (const Since& choice : choices) {
    if (choice.major != 0 && choice.major <= major) text = choice.text;
  }
  return text;
}

// These use the top bit to say that the page is new, which does not change the record's form.
bool flags_new_pages(Rmgr rmgr) { return rmgr == Rmgr::kHeap || rmgr == Rmgr::kHeap2 || rmgr == Rmgr::kBrin; }

}  // namespace

RecordType::RecordType(const Form& form, int major)
    : form_(&form), layout_(text_for(form.layout, major)), wording_(text_for(form.wording, major)) {}

void RecordType::decode(const Record& record, Fields& out) const {
  out.clear();
  ByteCursor in(form_->source == Form::Source::kMainData ? record.main() : first_block_data(record));
  layout_.read(in, out);
  if (form_->decode != nullptr) form_->decode(record, in, out);
}

RecordTypes::RecordTypes(const Major& major) : custom_(&types_.emplace_back(kCustomForm, major.number)) {
  const RecordType& unknown = types_.emplace_back(kUnknownForm, major.number);
  for (auto& codes : by_code_) codes.fill(&unknown);
  for (const auto forms : {control_forms(), transaction_forms(), heap_forms(), btree_forms(), gin_forms(),
                           other_index_forms()}) {
    for (const Form& form : forms) add(form, major);
  }
}

void RecordTypes::add(const Form& form, const Major& major) {
  const RecordType& type = types_.emplace_back(form, major.number);
  const std::string names = fmt::format(" {} ", form.types);
  for (std::size_t code = 0; code < 16; ++code) {
    const auto info = static_cast<std::uint8_t>(code << 4 & (flags_new_pages(form.rmgr) ? 0x70 : 0xF0));
    if (names.find(fmt::format(" {} ", record_type_name(major, form.rmgr, info))) != std::string::npos) {
      by_code_[static_cast<std::size_t>(form.rmgr)][code] = &type;
    }
  }
}

}  // namespace walsift
