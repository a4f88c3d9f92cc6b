// TCP. Every wait sleeps in the kernel and has an end.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace strata::http {

using Clock = std::chrono::steady_clock;

// The client closed the connection, or stopped reading from it.
class Disconnected : public std::runtime_error {
 public:
  Disconnected() : std::runtime_error("the client disconnected") {}
};

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const { return number_; }
  void close();

 private:
  int number_;
};

// Once raised, from any thread, it ends every wait that watches it.
class StopSignal {
 public:
  StopSignal();
  void raise();
  [[nodiscard]] bool raised() const;
  [[nodiscard]] int descriptor() const { return event_.get(); }

 private:
  Descriptor event_;
};

class Socket {
 public:
  explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  // The count of bytes read; 0 if none came before the deadline or the signal. Throws Disconnected.
  size_t receive(std::span<char> buffer, Clock::time_point deadline, const StopSignal& stop);
  // Throws Disconnected, also when the client takes nothing for as long as `patience`.
  void send(std::string_view bytes, Clock::duration patience);
  [[nodiscard]] bool peer_closed() const;
  // Ends our side and discards what the client still sends. Closing with unread input would reset the
  // connection, and the client might never see our answer.
  void linger(Clock::time_point deadline, const StopSignal& stop);

 private:
  Descriptor descriptor_;
};

// `address` is an IPv4 or IPv6 address in numbers.
bool is_ip_address(const std::string& address);
bool is_loopback_address(const std::string& address);

struct Endpoint {
  std::string address;
  uint16_t port = 0;  // 0 takes any free one

  // As in a URL.
  [[nodiscard]] std::string text() const;
};

class Listener {
 public:
  explicit Listener(const Endpoint& endpoint);

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  // Waits for a connection. Empty once `stop` is raised; the port is then closed.
  std::optional<Socket> accept(const StopSignal& stop);

 private:
  Descriptor descriptor_;
  Endpoint endpoint_;
};

}  // namespace strata::http
