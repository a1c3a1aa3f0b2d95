#include "sink/export/chosen_values.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "rows/filter/table_entry.h"
#include "sink/export/folder.h"
#include "sink/export/scratch_tables.h"

namespace walsift {
namespace {

constexpr int kNonceSize = 12, kTagSize = 16;
static_assert(kNonceSize + kTagSize == Sealer::kOverhead);

using Cipher = std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)>;

void check_openssl(int status) {
  if (status != 1)
    throw Error("OpenSSL could not encrypt a large value", "Check that it offers AES-256-GCM.");
}

Cipher run_cipher(bool encrypts, const std::uint8_t* key, const std::uint8_t* nonce, Bytes in,
                  std::uint8_t* out) {
  Cipher cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int size = 0;
  check_openssl(EVP_CipherInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, key, nonce, encrypts ? 1 : 0));
  check_openssl(EVP_CipherUpdate(cipher.get(), out, &size, in.data(), static_cast<int>(in.size())));
  return cipher;
}

std::filesystem::path key_folder() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets variables
  const char* const state = std::getenv("XDG_STATE_HOME");
  const char* const home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (state != nullptr && *state == '/') return std::filesystem::path(state) / "walsift";
  if (home == nullptr || *home != '/') throw Error("neither XDG_STATE_HOME nor HOME names a folder");
  return std::filesystem::path(home) / ".local/state/walsift";
}

}  // namespace

void ChosenValues::seal_for(std::shared_ptr<const Designs> designs) {
  if (designs && std::ranges::any_of(designs->tables, &TableDesign::hashes)) hashing_ = std::move(designs);
}

void ChosenValues::spare(const Table& root, const DesignTies& ties) {
  if (hashing_ && !merged_design(*hashing_, ties).hashes()) spared_.insert(root.oid);
}

bool ChosenValues::may_be_hashed(const Table& table) {
  if (!hashing_) return false;
  const Table& root = table.root();
  if (merged_design(*hashing_, tie_designs(*hashing_, root, {})).hashes()) spared_.erase(root.oid);
  return !spared_.contains(root.oid);
}

// A scratch table has the values of another table, whose entries, exclusions and design do not name it.
bool ChosenValues::may_copy_secrets(const Table& table) const {
  if (!is_repack_table(table) && !may_be_squeeze_table(table)) return false;
  return hashing_ || !filter_.exclusions().empty() ||
         std::ranges::any_of(filter_.entries(),
                             [](const std::string& entry) { return parse_table_entry(entry).narrows(); });
}

// A definition that the entries do not suit is refused when its turn comes. Until then none of it is chosen.
ValueChoice::TableUse ChosenValues::use_of(const Table& table) {
  TablePlan plan;
  try {
    plan = filter_.plan(table);
  } catch (const UsageError&) {
    return {.columns = std::vector(table.columns.size(), Use::kNone), .lists_columns = true};
  }
  TableUse use{.columns = std::vector(table.columns.size(), Use::kNone),
               .lists_columns = plan.lists_columns || !filter_.exclusions().columns.empty(),
               .filters_rows = plan.filter != nullptr};
  if (plan.filter) {
    for (const std::string& name : plan.filter->columns())
      use.columns[find_column(table, name)] = Use::kFilter;
    predicates_[table.oid] = plan.filter;
  }
  const bool is_sealed = may_be_hashed(table) || may_copy_secrets(table);
  use.lists_columns |= is_sealed;
  for (const std::size_t column : plan.columns) use.columns[column] = is_sealed ? Use::kFilter : Use::kOutput;
  return use;
}

bool ChosenValues::passes(const ChangeBatch& batch, const Change& change) {
  return predicates_.at(change.table->oid)->accepts(reader_.after(batch, change), context_).value_or(false);
}

// Without the key a run takes these values from the WAL or a backup again, so it need not stop for it.
const ChosenValues::Key& ChosenValues::key() {
  if (key_) return *key_;
  Key& key = key_.emplace();
  check_openssl(RAND_bytes(key.data(), static_cast<int>(key.size())));
  try {
    const std::filesystem::path path = key_folder() / (export_id_ + ".key");
    const std::string saved = path_exists(path) ? read_file(path) : "";
    if (saved.size() == key.size()) {
      std::ranges::copy(to_bytes(saved), key.begin());
    } else {
      std::error_code reported_by_the_write;
      std::filesystem::create_directories(path.parent_path(), reported_by_the_write);
      replace_file(path, key);
    }
  } catch (const Error& error) {
    key_failure_ = error.summary();
  }
  return key;
}

Buffer ChosenValues::seal(Bytes value) {
  Buffer sealed;
  std::uint8_t* const nonce = sealed.extend(value.size() + kOverhead);
  std::uint8_t* const tag = nonce + kNonceSize + value.size();
  check_openssl(RAND_bytes(nonce, kNonceSize));
  const Cipher cipher = run_cipher(true, key().data(), nonce, value, nonce + kNonceSize);
  int size = 0;
  check_openssl(EVP_CipherFinal_ex(cipher.get(), tag, &size));
  check_openssl(EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_GET_TAG, kTagSize, tag));
  return sealed;
}

bool ChosenValues::open(Bytes sealed, std::span<std::uint8_t> value) {
  const Cipher cipher =
      run_cipher(false, key().data(), sealed.data(), sealed.subspan(kNonceSize, value.size()), value.data());
  std::array<std::uint8_t, kTagSize> tag{};
  std::ranges::copy(sealed.last(kTagSize), tag.begin());
  check_openssl(EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_SET_TAG, kTagSize, tag.data()));
  int size = 0;
  return EVP_CipherFinal_ex(cipher.get(), tag.data(), &size) == 1;
}

}  // namespace walsift
