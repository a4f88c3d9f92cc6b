#include "runtime/serve/http/socket.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <system_error>
#include <thread>

namespace strata::http {
namespace {

int checked(int result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

void enable(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

// An address of either family, with its port.
union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// Of the family AF_UNSPEC if it is none.
SocketAddress parse_address(const Endpoint& endpoint) {
  const uint16_t port = htons(endpoint.port);
  SocketAddress parsed{.v4 = {.sin_family = AF_INET, .sin_port = port}};
  if (inet_pton(AF_INET, endpoint.address.c_str(), &parsed.v4.sin_addr) == 1) return parsed;
  parsed = {.v6 = {.sin6_family = AF_INET6, .sin6_port = port}};
  return inet_pton(AF_INET6, endpoint.address.c_str(), &parsed.v6.sin6_addr) == 1 ? parsed : SocketAddress{};
}

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

// True if `descriptor` is ready, or has failed, before the deadline and the signal.
bool wait_for(int descriptor, short events, Clock::time_point deadline, const StopSignal* stop = nullptr) {
  std::array<pollfd, 2> watched{{{descriptor, events, 0}, {stop != nullptr ? stop->descriptor() : -1, POLLIN, 0}}};
  while (true) {
    const int64_t left_ms = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int ready = poll(watched.data(), watched.size(), static_cast<int>(std::clamp<int64_t>(left_ms, 0, INT_MAX)));
    if (ready > 0) return watched[0].revents != 0 && watched[1].revents == 0;
    if (Clock::now() >= deadline) return false;
  }
}

}  // namespace

void Descriptor::close() {
  if (number_ >= 0) ::close(std::exchange(number_, -1));
}

StopSignal::StopSignal() : event_(checked(eventfd(0, EFD_CLOEXEC), "cannot create an event")) {}

void StopSignal::raise() { eventfd_write(event_.get(), 1); }

bool StopSignal::raised() const { return wait_for(event_.get(), POLLIN, Clock::now()); }

size_t Socket::receive(std::span<char> buffer, Clock::time_point deadline, const StopSignal& stop) {
  while (Clock::now() < deadline && wait_for(descriptor_.get(), POLLIN, deadline, &stop)) {
    const ssize_t count = recv(descriptor_.get(), buffer.data(), buffer.size(), 0);
    if (count > 0) return static_cast<size_t>(count);
    if (count == 0 || !should_retry()) throw Disconnected();
  }
  return 0;
}

void Socket::send(std::string_view bytes, Clock::duration patience) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(descriptor_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (!should_retry() || !wait_for(descriptor_.get(), POLLOUT, Clock::now() + patience)) {
      throw Disconnected();
    }
  }
}

bool Socket::peer_closed() const { return wait_for(descriptor_.get(), POLLRDHUP, Clock::now()); }

void Socket::linger(Clock::time_point deadline, const StopSignal& stop) {
  shutdown(descriptor_.get(), SHUT_WR);
  std::array<char, 65536> discarded;
  try {
    while (receive(discarded, deadline, stop) > 0) {
    }
  } catch (const Disconnected&) {
    return;  // which is what we were waiting for
  }
}

bool is_ip_address(const std::string& address) { return parse_address({address}).any.sa_family != AF_UNSPEC; }

bool is_loopback_address(const std::string& address) {
  const SocketAddress parsed = parse_address({address});
  if (parsed.any.sa_family == AF_INET) return ntohl(parsed.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  return parsed.any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&parsed.v6.sin6_addr);
}

std::string Endpoint::text() const {
  return address.find(':') == std::string::npos ? fmt::format("{}:{}", address, port)
                                                : fmt::format("[{}]:{}", address, port);
}

Listener::Listener(const Endpoint& endpoint)
    : descriptor_(checked(socket(parse_address(endpoint).any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                          "cannot create a socket for that --host")),
      endpoint_(endpoint) {
  enable(descriptor_, SOL_SOCKET, SO_REUSEADDR);
  SocketAddress address = parse_address(endpoint);
  socklen_t size = sizeof address;
  if (bind(descriptor_.get(), &address.any, size) != 0 || listen(descriptor_.get(), SOMAXCONN) != 0) {
    const int cause = errno;
    throw std::runtime_error(fmt::format(
        "cannot listen on {}: {}; {}", endpoint.text(), std::generic_category().message(cause),
        cause == EADDRINUSE ? "stop the program that has it, or choose another --port" : "check --host and --port"));
  }
  checked(getsockname(descriptor_.get(), &address.any, &size), "cannot read the server's port");
  endpoint_.port = ntohs(address.v4.sin_port);  // which both families have in the same place
}

std::optional<Socket> Listener::accept(const StopSignal& stop) {
  constexpr std::chrono::milliseconds shortage_pause{50};
  while (wait_for(descriptor_.get(), POLLIN, Clock::time_point::max(), &stop)) {
    Descriptor accepted(accept4(descriptor_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (accepted.get() >= 0) {
      enable(accepted, IPPROTO_TCP, TCP_NODELAY);
      return Socket(std::move(accepted));
    }
    // Out of descriptors or memory: the client waits in the backlog until some are free.
    if (!should_retry()) std::this_thread::sleep_for(shortage_pause);
  }
  descriptor_.close();
  return std::nullopt;
}

}  // namespace strata::http
