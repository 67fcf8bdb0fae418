#include "sandbox/cluster/request.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <array>

#include "base/json.h"
#include "sandbox/cluster/network.h"

namespace capacity::sandbox {

CAPACITY_JSON(Request, verb, subject, action, number, gpu, cloud, words)

namespace {

void send_json(const Descriptor& peer, const Json& message) {
  peer.write_all(dump_json(message));
  shutdown(peer.get(), SHUT_WR);
}

Json receive_json(const Descriptor& peer) {
  std::string text;
  std::array<char, 65536> block{};
  for (ssize_t got = 0; (got = read(peer.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), static_cast<std::size_t>(got));
  }
  return Json::parse(text, nullptr, false);
}

Descriptor process_of(const Descriptor& peer) {
  ucred owner{};
  socklen_t size = sizeof owner;
  getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size);
  return Descriptor(static_cast<int>(syscall(SYS_pidfd_open, owner.pid, 0)));
}

}  // namespace

void send_reply(const Descriptor& peer, const Result<std::string>& reply) {
  send_json(peer, reply ? Json{{"text", *reply}} : Json{{"error", reply.error()}});
}

Result<std::string> receive_reply(const Descriptor& peer) {
  const auto reply = receive_json(peer);
  if (!reply.is_object()) return fail("the sandbox ended without an answer; see log/sandbox.log");
  if (reply.contains("error")) return tl::unexpected(reply.at("error").get<std::string>());
  return reply.at("text").get<std::string>();
}

Result<std::string> send_request(const Home& home, const Request& request) {
  const auto peer = connect_to(home.run("control"));
  if (!peer && errno == EACCES) {
    return fail("only the user who started the sandbox in {} can control it", home.dir.string());
  }
  if (!peer && request.verb == "down") {
    leave_home(home);
    return "";
  }
  if (!peer) {
    return fail("no sandbox runs in {0}; start one with: capacity-sandbox up {0}",
                home.dir.string());
  }
  const auto supervisor = process_of(peer);
  send_json(peer, request);
  auto reply = receive_reply(peer);
  pollfd exited{supervisor.get(), POLLIN};
  if (request.verb == "down" && supervisor && poll(&exited, 1, 120'000) != 1) {
    return fail("the sandbox in {} is still going down", home.dir.string());
  }
  return reply;
}

void answer_request(const Descriptor& peer,
                    const std::function<std::string(const Request&)>& perform) {
  try {
    send_reply(peer, perform(receive_json(peer).get<Request>()));
  } catch (const std::exception& error) {
    send_reply(peer, fail("{}", error.what()));
  }
}

}  // namespace capacity::sandbox
