#include "runtime/host/host.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "runtime/host/room_beside.hpp"
#include "runtime/platform/memory/host_memory.hpp"

namespace strata::host {

OpenModel::OpenModel(Offer opened, std::unique_ptr<LoadedModel> loaded, const HostOptions& options)
    : offer(std::move(opened)),
      model(std::move(loaded)),
      watchdog([this] { return model->engine->progress(); }, options.stall_limit, options.on_stall),
      unload_after(options.idle_unload),
      close_after(options.idle_close) {}

// The watchdog must see the last cancelled requests out, since the engine's end waits for them.
OpenModel::~OpenModel() {
  while (model->engine->progress() != 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

// The right to open, close, load and unload, which one thread has at a time. Its calls start and end with the lock
// held, and let go of it for the slow part.
class Host::Change {
 public:
  Change(Host& host, Lock& lock, Poll poll) : host_(host), lock_(lock), poll_(std::move(poll)) {
    host.await(lock, poll_, [&] { return !host.is_changing_; });
    host.is_changing_ = true;
  }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() {
    for (OpenModel& open : host_.open_) open.is_barred = false;
    host_.is_changing_ = false;
    host_.has_changed_.notify_all();
  }

  // Leases reorder the list, so this is what a loop goes over: the one used last comes last.
  [[nodiscard]] std::vector<OpenModel*> models() const {
    std::vector<OpenModel*> all;
    for (OpenModel& open : host_.open_) all.insert(all.begin(), &open);
    return all;
  }

  OpenModel& open(const Offer& offer) {
    const engine::Options options = unlocked([&] { return host_.options_.engine_options(offer); });
    for (OpenModel* oldest : models()) {
      std::vector<const memory::MemoryPlan*> others;
      for (const OpenModel& other : host_.open_)
        std::ranges::copy(other.model->engine->plans(), std::back_inserter(others));
      if (unlocked([&] { return fits_beside(options, others); })) break;
      close(*oldest);
    }
    std::unique_ptr<LoadedModel> model = unlocked([&] { return host_.options_.open(offer, options); });
    host_.contexts_[offer.file] = model->engine->description().max_context;
    try {
      if (host_.reserve_bytes_) unlocked([&] { return model->engine->set_reserve(host_.reserve_bytes_); });
    } catch (const engine::VramShortage& shortage) {
      model->engine->set_reserve(shortage.most_reserve_bytes);
    }
    return host_.open_.emplace_front(offer, std::move(model), host_.options_);
  }

  void close(OpenModel& open) {
    drain(open);
    const std::string name = open.offer.name;
    std::list<OpenModel> leaving;
    leaving.splice(leaving.end(), host_.open_,
                   std::ranges::find(host_.open_, &open, [](OpenModel& one) { return &one; }));
    unlocked([&] {
      leaving.clear();
      return_free_memory();
      host_.options_.notice(fmt::format("closed {}", name));
      return 0;
    });
  }

  void load(OpenModel& open) {
    const auto attempt = [&] { return open.model->engine->load(); };
    try {
      unlocked(attempt);
    } catch (const engine::VramShortage&) {
      for (OpenModel* other : models()) unload(*other);
      unlocked(attempt);
    }
    open.is_loaded = true;
  }

  int64_t unload(OpenModel& open) {
    if (!open.is_loaded) return 0;
    drain(open);
    open.is_loaded = false;
    return unlocked([&] {
      const int64_t freed_bytes = open.model->engine->unload();
      return_free_memory();
      host_.options_.notice(fmt::format("unloaded {}", open.offer.name));
      return freed_bytes;
    });
  }

  template <class Work>
  std::invoke_result_t<Work> unlocked(const Work& work) {
    lock_.unlock();
    try {
      auto result = work();
      lock_.lock();
      return result;
    } catch (...) {
      lock_.lock();
      throw;
    }
  }

 private:
  void drain(OpenModel& open) {
    open.is_barred = true;
    host_.await(lock_, poll_, [&] { return open.leases == 0; });
  }

  Host& host_;
  Lock& lock_;
  Poll poll_;
};

Host::Host(const Offers& offers, HostOptions options)
    : offers_(offers),
      options_(std::move(options)),
      idle_watcher_([this](const std::stop_token& closing) { watch_idleness(closing); }) {}

Offer Host::find(const std::string& name) const {
  if (const Lock lock(mutex_); name.empty() && !open_.empty()) return open_.front().offer;
  return offers_.find(name);
}

OpenModel* Host::open_model(const Offer& offer) {
  const auto found = std::ranges::find(open_, offer.file, [](const OpenModel& open) { return open.offer.file; });
  return found != open_.end() ? &*found : nullptr;
}

Host::Lease Host::lease(const Offer& offer, Need need, const Poll& poll) {
  Lock lock(mutex_);
  const auto is_at_hand = [&] {
    const OpenModel* open = open_model(offer);
    return open != nullptr && !open->is_barred && (open->is_loaded || need == Need::vocabulary);
  };
  await(lock, poll, [&] { return is_at_hand() || !is_changing_; });
  if (is_at_hand()) return start_lease(*open_model(offer), need);
  Change change(*this, lock, poll);
  OpenModel* open = open_model(offer);
  if (open != nullptr) change.load(*open);
  return start_lease(open != nullptr ? *open : change.open(offer), need);
}

Host::Lease Host::start_lease(OpenModel& open, Need need) {
  open_.splice(open_.begin(), open_, std::ranges::find(open_, &open, [](OpenModel& one) { return &one; }));
  ++open.leases;
  if (need == Need::devices) {
    open.unload_after = options_.idle_unload;
    open.close_after = options_.idle_close;
  }
  return {&open, [this, need](OpenModel* leased) {
            Lock ending(mutex_);
            const bool is_at_rest = --leased->leases == 0;
            if (need == Need::devices) leased->idle_since = Clock::now();
            has_changed_.notify_all();
            ending.unlock();
            if (is_at_rest) return_free_memory();
          }};
}

void Host::keep(const Lease& lease, std::optional<Clock::duration> loaded_for) {
  const Lock lock(mutex_);
  lease->unload_after = loaded_for;
  lease->close_after = loaded_for && options_.idle_close ? std::max(loaded_for, options_.idle_close) : std::nullopt;
}

int64_t Host::unload(const std::optional<Offer>& only, const Poll& poll) {
  Lock lock(mutex_);
  Change change(*this, lock, poll);
  int64_t freed_bytes = 0;
  for (OpenModel* open : change.models()) {
    if (!only || only->file == open->offer.file) freed_bytes += change.unload(*open);
  }
  return freed_bytes;
}

int64_t Host::set_reserve(std::optional<uint64_t> bytes, const Poll& poll) {
  Lock lock(mutex_);
  Change change(*this, lock, poll);
  int64_t freed_bytes = 0;
  for (OpenModel* open : change.models())
    freed_bytes += change.unlocked([&] { return open->model->engine->set_reserve(bytes); });
  reserve_bytes_ = bytes;
  return freed_bytes;
}

void Host::inspect(const std::function<void(const std::list<OpenModel>&)>& look) const {
  const Lock lock(mutex_);
  look(open_);
}

std::optional<uint32_t> Host::known_context(const Offer& offer) const {
  const Lock lock(mutex_);
  const auto known = contexts_.find(offer.file);
  return known != contexts_.end() ? std::optional(known->second) : std::nullopt;
}

void Host::await(Lock& lock, const Poll& poll, const std::function<bool()>& is_ready) {
  constexpr std::chrono::milliseconds poll_interval{100};
  while (!has_changed_.wait_for(lock, poll_interval, is_ready)) poll();
}

void Host::watch_idleness(const std::stop_token& closing) {
  const std::stop_callback wake(closing, [this] {
    const Lock lock(mutex_);
    has_changed_.notify_all();
  });
  Lock lock(mutex_);
  while (!closing.stop_requested()) {
    Clock::time_point soonest = Clock::now() + std::chrono::hours(24);
    OpenModel* due = nullptr;
    bool closes = false;
    for (OpenModel& open : open_) {
      for (const bool by_closing : {false, true}) {
        const std::optional<Clock::duration> limit = by_closing ? open.close_after : open.unload_after;
        if (is_changing_ || open.leases > 0 || !limit || !(by_closing || open.is_loaded) ||
            open.idle_since + *limit > soonest)
          continue;
        std::tie(soonest, due, closes) = std::tuple(open.idle_since + *limit, &open, by_closing);
      }
    }
    if (due == nullptr || soonest > Clock::now()) {
      has_changed_.wait_until(lock, soonest);
      continue;
    }
    try {
      Change change(*this, lock, [] {});
      closes ? change.close(*due) : static_cast<void>(change.unload(*due));
    } catch (const std::exception& failure) {
      options_.notice(fmt::format("an idle model could not be unloaded: {}", failure.what()));
    }
  }
}

}  // namespace strata::host
