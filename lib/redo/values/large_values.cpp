#include "redo/values/large_values.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace walsift {
namespace {

Bytes bytes_of(const std::int16_t& number) {
  return {reinterpret_cast<const std::uint8_t*>(&number), sizeof number};
}

std::string path_in(const std::string& folder, const char* name) {
  return folder.empty() ? "" : folder + name;
}

}  // namespace

LargeValues::LargeValues(LastingValues lasting, std::size_t budget)
    : options_(std::move(lasting)),
      image_budget_(budget / 8),
      passing_("", lasts() ? budget / 2 : budget),
      lasting_(path_in(options_.folder, "toast"), budget / 8, options_.position),
      sealed_(path_in(options_.folder, "toast-sealed"), budget / 8, options_.position) {
  for (auto& images : images_) images = std::make_unique<ToastStore>("", image_budget_);
  forget_logged_since(options_.position);
}

ToastStore& LargeValues::store(Shelf shelf) {
  return shelf == Shelf::kPassing ? passing_ : shelf == Shelf::kLasting ? lasting_ : sealed_;
}

void LargeValues::claim(LocalFile file) {
  if (!options_.replaces_files || !claimed_.insert(file).second) return;
  lasting_.forget(file);
  sealed_.forget(file);
}

// A reload scans beyond the export's position, where the export's own scan may not know its files.
void LargeValues::put(LocalFile file, const ToastChunk& chunk, Shelf shelf, Lsn logged) {
  if (shelf != Shelf::kPassing) claim(file);
  store(shelf).put(file, chunk, options_.replaces_files ? Lsn{} : logged);
}

void LargeValues::put_if_absent(LocalFile file, const ToastChunk& chunk, Shelf shelf) {
  if (shelf != Shelf::kPassing) claim(file);
  const ToastKey key{file, chunk.value};
  if (passing_.contains(key, chunk.sequence) || (may_touch(file) && lasting_.contains(key, chunk.sequence)))
    return;
  store(shelf).put(file, chunk);
}

void LargeValues::put_image(LocalFile file, DiskPage page) {
  (lasts() ? *images_[0] : passing_).put(file, page);
}

bool LargeValues::put_copy(LocalFile file, DiskPage page, Shelf shelf) {
  if (shelf != Shelf::kPassing) claim(file);
  store(shelf).put(file, page);
  return lasts() && passing_.files().contains(file);
}

std::optional<LargeValues::Located> LargeValues::locate(ToastKey key, std::size_t size) {
  const Shelf shelf = passing_.contains_part(key, size) ? Shelf::kPassing : Shelf::kLasting;
  if (shelf == Shelf::kLasting && !may_touch(key.file)) return std::nullopt;
  std::shared_ptr<const LoggedValue> value = store(shelf).locate(key, size);
  if (!value) return std::nullopt;
  return Located{shelf, std::move(value)};
}

// The newest come first, as an id can be used again.
std::optional<Shelf> LargeValues::fetch(ToastKey key, std::span<std::uint8_t> out) {
  ToastAssembly value(out);
  if (passing_.fill(key, value)) return Shelf::kPassing;
  if (!lasts()) return std::nullopt;
  if (may_touch(key.file)) {
    const bool is_untouched = value.is_empty();
    if (lasting_.fill(key, value)) return is_untouched ? Shelf::kLasting : Shelf::kPassing;
    if (sealed_.contains(key, 0)) {
      std::vector<std::uint8_t> sealed(out.size() + Sealer::kOverhead);
      if (sealed_.fetch(key, sealed) && options_.sealer->open(sealed, out)) return Shelf::kSealed;
      value = ToastAssembly(out);
      passing_.fill(key, value);
    }
  }
  if (images_[0]->fill(key, value) || images_[1]->fill(key, value)) return Shelf::kPassing;
  return std::nullopt;
}

void LargeValues::move(ToastKey key, Bytes value, Shelf to) {
  claim(key.file);
  for (const Shelf other : {Shelf::kPassing, Shelf::kLasting, Shelf::kSealed}) {
    if (other != to || to == Shelf::kSealed) store(other).forget(key);
  }
  if (to == Shelf::kSealed) {
    sealed_.put(key, options_.sealer->seal(value).bytes());
  } else {
    store(to).put(key, value);
  }
}

void LargeValues::note_column(ToastKey key, std::int16_t attnum, Shelf shelf) {
  store(shelf).set_column(key, attnum);
}

// PostgreSQL has no value 0. Here it is the number of dropped columns of which the file has no value left.
void LargeValues::forget_columns(LocalFile file, std::span<const std::int16_t> attnums) {
  const auto count = static_cast<std::int16_t>(attnums.size());
  for (ToastStore* const values : {&lasting_, &sealed_}) {
    std::array<std::uint8_t, sizeof count> done{};
    if (!values->files().contains(file) ||
        (values->fetch({file}, done) && load<std::int16_t>(done.data()) == count))
      continue;
    values->for_each_value(file, [&](Oid value, std::int16_t attnum) {
      if (std::ranges::count(attnums, attnum) != 0) values->forget({file, value});
    });
    values->put({file}, bytes_of(count));
  }
}

void LargeValues::keep_all(LocalFile file) {
  passing_.for_each_chunk(file, [&](const ToastChunk& chunk) { put(file, chunk, Shelf::kLasting); });
  passing_.forget(file);
}

void LargeValues::forget(ToastKey key) {
  passing_.forget(key);
  if (!lasts()) return;
  for (const auto& images : images_) images->forget(key);
  if (!may_touch(key.file)) return;
  lasting_.forget(key);
  sealed_.forget(key);
}

void LargeValues::forget(LocalFile file) {
  passing_.forget(file);
  for (const auto& images : images_) images->forget(file);
  if (!may_touch(file)) return;
  lasting_.forget(file);
  sealed_.forget(file);
}

void LargeValues::forget_logged_since(Lsn lsn) {
  if (lsn != Lsn{} && !options_.replaces_files) lasting_.forget_logged_since(lsn);
}

void LargeValues::pass_on(LocalFile original, LocalFile copy) {
  if (original == copy || !may_touch(original)) return;
  for (const Shelf shelf : {Shelf::kLasting, Shelf::kSealed}) {
    if (!store(shelf).files().contains(original)) continue;
    store(shelf).for_each_chunk(original, [&](const ToastChunk& chunk) {
      if (passing_.contains({copy, chunk.value}, 0)) put(copy, chunk, shelf);
    });
    store(shelf).for_each_value(original, [&](Oid value, std::int16_t attnum) {
      if (!passing_.contains({copy, value}, 0)) return;
      store(shelf).set_column({copy, value}, attnum);
      passing_.forget({copy, value});
    });
  }
}

void LargeValues::forget_files(Shelf shelf, const std::function<bool(LocalFile)>& is_unwanted) {
  for (const LocalFile file : std::set(store(shelf).files())) {
    if (is_unwanted(file)) store(shelf).forget(file);
  }
}

void LargeValues::age_images(Lsn restart, Lsn position) {
  if (restart < older_images_end_) return;
  images_[1] = std::exchange(images_[0], std::make_unique<ToastStore>("", image_budget_));
  older_images_end_ = position;
}

void LargeValues::sync(Lsn position) {
  lasting_.sync(position);
  sealed_.sync(position);
}

void LargeValues::release() {
  lasting_.release();
  sealed_.release();
}

}  // namespace walsift
