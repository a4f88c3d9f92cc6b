// The models of a server. Each is *closed*, *unloaded* (in RAM, but off its devices) or *loaded*, and moves between
// these as requests and idle time ask.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "runtime/host/loaded_model.hpp"
#include "runtime/host/offers.hpp"
#include "runtime/host/watchdog.hpp"

namespace strata::host {

using Clock = std::chrono::steady_clock;

struct HostOptions {
  // For one model at a time.
  std::function<engine::Options(const Offer&)> engine_options;
  std::function<std::unique_ptr<LoadedModel>(const Offer&, const engine::Options&)> open;
  std::optional<Clock::duration> idle_unload;
  std::optional<Clock::duration> idle_close;
  std::chrono::milliseconds stall_limit = std::chrono::hours(1);  // for an engine that makes no progress
  std::function<void()> on_stall;                                 // nothing can end then, so it must end the process
  std::function<void(const std::string&)> notice = [](const std::string& /*message*/) {};
};

// A model that is not closed.
struct OpenModel {
  OpenModel(Offer opened, std::unique_ptr<LoadedModel> loaded, const HostOptions& options);
  OpenModel(const OpenModel&) = delete;
  OpenModel& operator=(const OpenModel&) = delete;
  ~OpenModel();

  const Offer offer;
  const std::unique_ptr<LoadedModel> model;
  const Watchdog watchdog;

  // The host's, under its lock.
  uint32_t leases = 0;
  bool is_loaded = true;
  bool is_barred = false;  // no lease starts, since it is about to change
  Clock::time_point idle_since = Clock::now();
  std::optional<Clock::duration> unload_after;
  std::optional<Clock::duration> close_after;
};

enum class Need : uint8_t { vocabulary, devices };

// Any thread may use it. Calls that wait do `poll` now and then, which may throw to give up.
class Host {
 public:
  using Poll = std::function<void()>;
  // While one lives, its model stays as it is. A thread may have one at a time, and then calls only `keep`.
  using Lease = std::unique_ptr<OpenModel, std::function<void(OpenModel*)>>;

  // `offers` must outlive it, and it must outlive its leases.
  Host(const Offers& offers, HostOptions options);

  [[nodiscard]] const Offers& offers() const { return offers_; }
  // As Offers::find, but an empty name also means the one used last.
  [[nodiscard]] Offer find(const std::string& name) const;

  // Opens or loads it if it has to. Models that are in its way finish their requests, and go. Throws what that does.
  Lease lease(
      const Offer& offer, Need need, const Poll& poll = [] {});
  // Until its next lease for the devices, in place of the options' idle times. Empty is for good.
  void keep(const Lease& lease, std::optional<Clock::duration> loaded_for);

  // Both return the device bytes freed. The first waits for the requests of that model, or of all.
  int64_t unload(const std::optional<Offer>& only, const Poll& poll);
  // It also holds for models that are opened later. Throws engine::VramShortage.
  int64_t set_reserve(std::optional<uint64_t> bytes, const Poll& poll);

  // Calls `look`, which must be quick, with the open models, the one used last first.
  void inspect(const std::function<void(const std::list<OpenModel>&)>& look) const;
  // The context that it has, or had when it was last open.
  [[nodiscard]] std::optional<uint32_t> known_context(const Offer& offer) const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  class Change;

  [[nodiscard]] OpenModel* open_model(const Offer& offer);
  Lease start_lease(OpenModel& open, Need need);
  void await(Lock& lock, const Poll& poll, const std::function<bool()>& is_ready);
  void watch_idleness(const std::stop_token& closing);

  const Offers& offers_;
  const HostOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable has_changed_;
  std::list<OpenModel> open_;
  bool is_changing_ = false;
  std::optional<uint64_t> reserve_bytes_;
  std::map<std::filesystem::path, uint32_t> contexts_;
  std::jthread idle_watcher_;
};

}  // namespace strata::host
