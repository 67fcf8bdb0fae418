#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <csignal>
#include <filesystem>
#include <functional>
#include <thread>

#include "api/credential.h"
#include "system/descriptor.h"
#include "system/files.h"
#include "system/process.h"

namespace capacity {

inline bool soon(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

inline sockaddr_in loopback(int port) {
  return {AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}};
}

// A munged of the test's own, and the config of a broker that would use it.
class PrivateMunge {
 public:
  PrivateMunge() {
    std::string name = "/tmp/capacity-test-XXXXXX";
    directory = mkdtemp(name.data());
    chmod(directory.c_str(), 0755);
    broker.user = std::to_string(getuid());
    broker.munge_socket = directory / "munge.sock";
    broker.port = reserve_port();
    const auto in = [&](const char* file) { return (directory / file).string(); };
    EXPECT_TRUE(write_file(in("key"), api::make_nonce() + api::make_nonce(), 0600));
    const char* path = std::getenv("PATH");
    daemon_ = spawn({"env", fmt::format("PATH={}:/usr/sbin", path != nullptr ? path : ""), "munged",
                     "--force", "--foreground", "--socket", broker.munge_socket, "--key-file",
                     in("key"), "--pid-file", in("pid"), "--seed-file", in("seed")},
                    {.errors = quiet_.get()})
                  .value();
    EXPECT_TRUE(soon([&] {
      return std::filesystem::exists(broker.munge_socket) && api::sign(broker, {}, Uid{0});
    }));
  }
  ~PrivateMunge() {
    kill(daemon_, SIGKILL);
    wait_for_exit(daemon_, 60s);
    std::filesystem::remove_all(directory);
  }

  std::filesystem::path directory;
  BrokerConfig broker;

 private:
  // Bound but never listening, so that a server can have the port and no other test picks it.
  int reserve_port() {
    const int on = 1;
    auto address = loopback(0);
    socklen_t size = sizeof address;
    setsockopt(port_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    EXPECT_EQ(bind(port_.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(port_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin_port);
  }

  Descriptor port_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  Descriptor quiet_{open("/dev/null", O_WRONLY | O_CLOEXEC)};
  pid_t daemon_ = 0;
};

}  // namespace capacity
