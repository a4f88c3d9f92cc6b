#include "runtime/serve/http/socket.hpp"

#include <fmt/core.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

// After <utility>, which Boost 1.74 uses without including it.
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "runtime/platform/c_library.hpp"

namespace strata::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// Sleeps while the listener's thread watches a socket or an acceptor. True if that is ready, or has failed, before the
// deadline and the stop.
template <class Watched>
bool await(Watched& watched, tcp::socket::wait_type readiness, Clock::time_point deadline,
           const std::stop_token& stop = {}) {
  struct Wait {
    std::mutex mutex;
    std::condition_variable_any ended;
    bool has_ended = false;
  };
  const auto wait = std::make_shared<Wait>();
  watched.async_wait(readiness, [wait](const error_code& /*shown_by_the_next_call*/) {
    const std::lock_guard lock(wait->mutex);
    wait->has_ended = true;
    wait->ended.notify_one();
  });
  std::unique_lock lock(wait->mutex);
  if (wait->ended.wait_until(lock, stop, deadline, [&] { return wait->has_ended; })) return true;
  watched.cancel();
  return false;
}

}  // namespace

struct Socket::Connected {
  // 0 if the client has sent nothing more. Throws Disconnected.
  size_t read_now(std::span<char> buffer) {
    error_code error;
    const size_t count = socket.read_some(asio::buffer(buffer.data(), buffer.size()), error);
    if (error && error != asio::error::would_block) throw Disconnected();
    return count;
  }

  tcp::socket socket;
  std::string read_ahead;  // by peer_closed, since a close shows only behind the last byte
};

Socket::Socket(std::unique_ptr<Connected> connected) : connected_(std::move(connected)) {}
Socket::Socket(Socket&& other) noexcept = default;
Socket::~Socket() = default;

size_t Socket::receive(std::span<char> buffer, Clock::time_point deadline, const std::stop_token& stop) {
  while (Clock::now() < deadline && !stop.stop_requested()) {
    size_t count = connected_->read_ahead.copy(buffer.data(), buffer.size());
    connected_->read_ahead.erase(0, count);
    if (count == 0) count = connected_->read_now(buffer);
    if (count > 0) return count;
    await(connected_->socket, tcp::socket::wait_read, deadline, stop);
  }
  return 0;
}

void Socket::send(std::string_view bytes, Clock::duration patience) {
  while (!bytes.empty()) {
    error_code error;
    bytes.remove_prefix(connected_->socket.write_some(asio::buffer(bytes.data(), bytes.size()), error));
    if (!error) continue;
    if (error != asio::error::would_block ||
        !await(connected_->socket, tcp::socket::wait_write, Clock::now() + patience)) {
      throw Disconnected();
    }
  }
}

bool Socket::peer_closed() {
  constexpr size_t most_read_ahead_bytes = size_t{1} << 20;
  std::array<char, 4096> buffer;
  try {
    for (size_t count = 1; count > 0 && connected_->read_ahead.size() < most_read_ahead_bytes;) {
      count = connected_->read_now(buffer);
      connected_->read_ahead.append(buffer.data(), count);
    }
    return false;
  } catch (const Disconnected&) {
    return true;
  }
}

void Socket::linger(Clock::time_point deadline, const std::stop_token& stop) {
  error_code already_closed;
  connected_->socket.shutdown(tcp::socket::shutdown_send, already_closed);
  std::array<char, 65536> discarded;
  try {
    while (receive(discarded, deadline, stop) > 0) {
    }
  } catch (const Disconnected&) {
    return;  // which is what we were waiting for
  }
}

bool is_ip_address(const std::string& address) {
  error_code error;
  asio::ip::make_address(address, error);
  return !error;
}

bool is_loopback_address(const std::string& address) {
  return is_ip_address(address) && asio::ip::make_address(address).is_loopback();
}

std::string Endpoint::text() const {
  return address.find(':') == std::string::npos ? fmt::format("{}:{}", address, port)
                                                : fmt::format("[{}]:{}", address, port);
}

struct Listener::Port {
  ~Port() { context.stop(); }

  asio::io_context context;
  tcp::acceptor acceptor{context};
  std::jthread watcher{[this] {
    const auto stays = asio::make_work_guard(context);
    context.run();
  }};
};

Listener::Listener(const Endpoint& endpoint) : port_(std::make_unique<Port>()), endpoint_(endpoint) {
  try {
    port_->acceptor =
        tcp::acceptor(port_->context, {asio::ip::make_address(endpoint.address), endpoint.port}, ports_linger);
    port_->acceptor.non_blocking(true);
    endpoint_.port = port_->acceptor.local_endpoint().port();
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(fmt::format("cannot listen on {}: {}; {}", endpoint.text(), error.code().message(),
                                         error.code() == asio::error::address_in_use
                                             ? "stop the program that has it, or choose another --port"
                                             : "check --host and --port"));
  }
}

Listener::~Listener() = default;

std::optional<Socket> Listener::accept(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds shortage_pause{50};
  while (!stop.stop_requested()) {
    error_code error;
    tcp::socket accepted = port_->acceptor.accept(error);
    if (!error) accepted.non_blocking(true, error);
    if (!error) {
      accepted.set_option(tcp::no_delay(true), error);
      return Socket(std::make_unique<Socket::Connected>(Socket::Connected{std::move(accepted)}));
    }
    if (error == asio::error::would_block) {
      // Not time_point::max(), which overflows where the wait is converted to another clock.
      await(port_->acceptor, tcp::socket::wait_read, Clock::now() + std::chrono::hours(1), stop);
    } else {  // out of descriptors or memory: the client waits in the backlog until some are free
      std::this_thread::sleep_for(shortage_pause);
    }
  }
  port_->acceptor.close();
  return std::nullopt;
}

}  // namespace strata::http
