#include "sink/clickhouse/sharded_loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <map>

#include "base/option_names.h"

namespace walsift {
namespace {

// What the tables in clickhouse-local's default database have.
constexpr std::string_view kNoUuid = "00000000-0000-0000-0000-000000000000";

}  // namespace

ShardedLoader::ShardedLoader(LoadOptions options)
    : options_(with_own_callbacks(std::move(options))),
      pruner_(Folder(options_.folder), options_.urls.size(), options_.prune),
      statuses_(options_.urls.size()) {
  for (std::size_t shard = 0; shard < options_.urls.size(); ++shard) {
    LoadOptions own = options_;
    own.on_progress = [this, shard](const LoadStatus& status) {
      const std::lock_guard lock(mutex_);
      statuses_[shard] = status;
      if (options_.on_progress) options_.on_progress(std::ranges::min(statuses_, {}, &LoadStatus::entry));
    };
    loaders_.emplace_back(std::move(own), shard, pruner_);
  }
}

LoadOptions ShardedLoader::with_own_callbacks(LoadOptions options) {
  options.connection.stop = [this, stop = options.connection.stop] { return failed_ || (stop && stop()); };
  options.on_warning = [this, warn = options.on_warning](const std::string& text) {
    const std::lock_guard lock(mutex_);
    if (warn && warned_.insert(text).second) warn(text);
  };
  return options;
}

void ShardedLoader::prepare() {
  for (Loader& loader : loaders_) loader.prepare();
}

// No shard is changed before all are known to be the right ones. Replicas share their tables' uuids.
void ShardedLoader::open() {
  const Folder folder(options_.folder);
  for (Loader& loader : loaders_) loader.open();
  lock_ = Folder::lock(folder.path());
  if (!lock_) {
    throw Error(fmt::format("another walsift is loading \"{}\"", folder.path()), "Wait until it has ended.");
  }
  std::map<std::string, std::size_t> numbers;
  for (std::size_t shard = 0; shard < loaders_.size(); ++shard) {
    const auto [first, is_new] = numbers.emplace(loaders_[shard].join(), shard);
    if (is_new || first->first == kNoUuid) continue;
    throw Error(worded("<url> number {} and number {} lead to the same tables", first->second + 1, shard + 1),
                worded("Give one <url> for each shard, and none for its other replicas."));
  }
}

bool ShardedLoader::load(bool last) {
  warned_.clear();
  if (!lock_) open();
  bool had_news = load_round(last);
  while (std::ranges::any_of(loaders_, &Loader::waits_for_shards)) had_news |= load_round(last);
  return had_news;
}

void ShardedLoader::check_ahead() { side_by_side(&Loader::check_ahead); }

bool ShardedLoader::load_round(bool last) {
  std::atomic<bool> had_news = false;
  side_by_side([&](Loader& loader) {
    if (loader.load(last)) had_news = true;
  });
  return had_news;
}

void ShardedLoader::side_by_side(const std::function<void(Loader&)>& task) {
  std::exception_ptr first_error;
  const auto work = [&](Loader& loader) {
    try {
      task(loader);
    } catch (...) {
      if (!failed_.exchange(true)) first_error = std::current_exception();
    }
  };
  std::vector<std::future<void>> others;
  for (std::size_t shard = 1; shard < loaders_.size(); ++shard)
    others.push_back(std::async(std::launch::async, work, std::ref(loaders_[shard])));
  work(loaders_.front());
  for (std::future<void>& other : others) other.get();
  if (first_error) std::rethrow_exception(first_error);
}

std::chrono::milliseconds ShardedLoader::pause() const {
  return std::ranges::max_element(loaders_, {}, &Loader::pause)->pause();
}

}  // namespace walsift
