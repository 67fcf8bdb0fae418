#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <array>
#include <future>
#include <mutex>

#include "api/client.h"
#include "api/credential.h"
#include "api/request_json.h"
#include "api/server.h"
#include "private_munge.h"

namespace capacity::api {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr std::uint32_t kNobody = 65534;

// The raw system call changes this thread's user alone, and munged sees that one.
template <class Work>
auto as_user(std::uint32_t uid, Work work) {
  return std::async(std::launch::async,
                    [=] {
                      EXPECT_EQ(syscall(SYS_setresuid, -1, uid, -1), 0);
                      return work();
                    })
      .get();
}

std::string read_some(const Descriptor& socket) {
  std::array<char, 8192> block{};
  const auto got = read(socket.get(), block.data(), block.size());
  return {block.data(), got > 0 ? static_cast<std::size_t>(got) : 0};
}

class Api : public testing::Test {
 protected:
  // "/echo" is answered at once, "/throw" throws, and all else is kept waiting.
  void start(ServerLimits limits = {}) {
    auto started = start_server(
        broker,
        [this](Call call) {
          if (call.route == "/throw") throw std::runtime_error("not JSON");
          if (call.route == "/echo") {
            return call.answer(200,
                               fmt::format("{} {} {}", call.caller.value, call.address, call.body));
          }
          const std::lock_guard lock(mutex);
          calls.push_back(std::move(call));
        },
        limits);
    ASSERT_TRUE(started) << started.error();
    server = std::move(*started);
  }

  std::size_t waiting() {
    const std::lock_guard lock(mutex);
    return calls.size();
  }

  Descriptor connect_and_send(const std::string& text) {
    Descriptor client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const auto address = loopback(broker.port);
    EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              0);
    EXPECT_TRUE(client.write_all(text));
    return client;
  }

  std::string credential_for(const std::string& route, const std::string& body) {
    return sign(broker, {request_subject("POST", route), digest_of(body), make_nonce()},
                broker_uid(broker).value())
        .value();
  }

  static std::string request(const std::string& route, const std::string& body,
                             const std::string& credential) {
    return fmt::format("POST {} HTTP/1.1\r\n{}: {}\r\nContent-Length: {}\r\n\r\n{}", route,
                       kCredentialHeader, credential, body.size(), body);
  }

  PrivateMunge munge;
  BrokerConfig broker = munge.broker;
  std::mutex mutex;
  std::vector<Call> calls;
  std::unique_ptr<Server> server;
};

TEST_F(Api, TellsTheHandlerWhoCalledAndFromWhere) {
  start();
  EXPECT_EQ(post(broker, "/echo", "hello", {.address = "127.0.3.4"}).value(),
            fmt::format("{} 127.0.3.4 hello", getuid()));
}

TEST_F(Api, AnswersLaterFromAnotherThread) {
  start();
  auto reply = std::async(std::launch::async, [&] { return ask(broker, Why{"42"}); });
  ASSERT_TRUE(soon([&] { return waiting() == 1; }));
  EXPECT_EQ(calls[0].body, R"({"job":"42"})");
  calls[0].answer(404, "no job 42");
  const auto failure = reply.get().error();
  EXPECT_EQ(failure.status, 404);
  EXPECT_EQ(failure.message, "no job 42");
}

TEST_F(Api, GivesUpAtTheTimeoutAndALateAnswerIsHarmless) {
  start();
  EXPECT_THAT(post(broker, "/wait", "", {.timeout = 2s}).error().message, HasSubstr("timed out"));
  ASSERT_TRUE(soon([&] { return waiting() == 1; }));
  server.reset();
  calls[0].answer(200, "{}");
  EXPECT_THAT(post(broker, "/echo", "", {}).error().message, HasSubstr("cannot reach the broker"));
}

TEST_F(Api, SurvivesAHandlerThatThrows) {
  start();
  EXPECT_EQ(post(broker, "/throw", "", {}).error().status, 400);
  EXPECT_TRUE(post(broker, "/echo", "", {}));
}

TEST_F(Api, RefusesACredentialThatDoesNotCoverTheRequest) {
  start();
  const auto used = credential_for("/echo", "a");
  ASSERT_THAT(read_some(connect_and_send(request("/echo", "a", used))), StartsWith("HTTP/1.1 200"));
  const struct {
    const char* why;
    std::string credential;
  } cases[] = {{"none", ""},
               {"not munge's", "MUNGE:AAAA:"},
               {"used before", used},
               {"another route", credential_for("/other", "a")},
               {"another body", credential_for("/echo", "b")}};
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    EXPECT_THAT(read_some(connect_and_send(request("/echo", "a", c.credential))),
                StartsWith("HTTP/1.1 401"));
  }
}

TEST_F(Api, NamesTheFixWhenTheKeyOrTheUserIsWrong) {
  start();
  auto wrong = broker;
  wrong.user = std::to_string(getuid() + 1);
  EXPECT_THAT(post(wrong, "/echo", "", {}).error().message, HasSubstr("set broker.user"));
  wrong.user = "no-such-user";
  EXPECT_THAT(post(wrong, "/echo", "", {}).error().message, HasSubstr("has no user"));
  const PrivateMunge other;
  wrong = broker;
  wrong.munge_socket = other.broker.munge_socket;
  EXPECT_THAT(post(wrong, "/echo", "", {}).error().message, HasSubstr("same munge key"));
}

TEST_F(Api, TrustsOnlyAReplyThatTheBrokerSignedForThisRequest) {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto address = loopback(broker.port);
  const int on = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  const auto failure_for = [&](const std::string& credential) {
    auto reply = std::async(std::launch::async, [&] { return post(broker, "/echo", "", {}); });
    const Descriptor peer(accept(listener.get(), nullptr, nullptr));
    peer.write_all(fmt::format("HTTP/1.1 200 OK\r\n{}: {}\r\nContent-Length: 2\r\n\r\n{{}}",
                               kCredentialHeader, credential));
    return reply.get().error().message;
  };
  const auto old_reply = [&] {
    return sign(broker, {reply_subject(200), digest_of("{}"), make_nonce()}, Uid{getuid()}).value();
  };
  EXPECT_THAT(failure_for(""), HasSubstr("cannot be trusted"));
  EXPECT_THAT(failure_for(old_reply()), HasSubstr("not what the broker signed"));
  if (getuid() != 0) return;
  EXPECT_THAT(failure_for(as_user(kNobody, old_reply)), HasSubstr("signed by uid 65534"));
}

TEST_F(Api, RefusesABodyOverTheLimit) {
  start({.body_bytes = 100});
  EXPECT_TRUE(post(broker, "/echo", std::string(100, 'x'), {}));
  EXPECT_EQ(post(broker, "/echo", std::string(101, 'x'), {}).error().status, 413);
}

TEST(ApiRequest, HoldsOnlyWholeNumbersThatFit) {
  EXPECT_EQ(parse_request(R"({"a":[{"b":-7}]})").value().at("a").at(0).at("b"), -7);
  for (const std::string number : {"1.5", "1e41", "-9223372036854775808", "18446744073709551615"}) {
    EXPECT_THAT(parse_request(R"({"a":[{"b":)" + number + "}]}").error(), HasSubstr("a number"));
  }
  EXPECT_THAT(parse_request("{").error(), HasSubstr("not JSON"));
}

TEST_F(Api, HangsUpOnAPeerThatSaysNothing) {
  start({.header_timeout = 1s});
  EXPECT_EQ(read_some(connect_and_send("POST /echo")), "");
}

TEST_F(Api, SilentConnectionsCrowdOutNobody) {
  start({.connections = 8, .header_timeout = 10min});
  const auto poll = connect_and_send(request("/wait", "", credential_for("/wait", "")));
  ASSERT_TRUE(soon([&] { return waiting() == 1; }));
  std::vector<Descriptor> silent(50);
  for (auto& connection : silent) connection = connect_and_send("");
  EXPECT_TRUE(post(broker, "/echo", "", {}));
  calls[0].answer(200, "{}");
  EXPECT_THAT(read_some(poll), StartsWith("HTTP/1.1 200"));
}

TEST_F(Api, ManyCallsFromOneAddressAreAllIdentifiedInTurn) {
  start();
  std::vector<Descriptor> flood(40);
  for (auto& connection : flood) connection = connect_and_send(request("/echo", "", "MUNGE:AAAA:"));
  EXPECT_TRUE(post(broker, "/echo", "", {}));
  for (const auto& connection : flood)
    EXPECT_THAT(read_some(connection), StartsWith("HTTP/1.1 401"));
}

TEST_F(Api, OneUsersCallsWaitTheirTurnWhileOthersAreServed) {
  if (getuid() != 0) GTEST_SKIP() << "needs a second user";
  start({.calls_per_user = 2});
  std::vector<Descriptor> flood(10);
  for (auto& connection : flood) {
    const auto credential = as_user(kNobody, [&] { return credential_for("/wait", ""); });
    connection = connect_and_send(request("/wait", "", credential));
  }
  ASSERT_TRUE(soon([&] { return waiting() >= 2; }));
  EXPECT_TRUE(as_user(1, [&] { return post(broker, "/echo", "", {}); }));
  ASSERT_EQ(waiting(), 2U);
  EXPECT_EQ(calls[0].caller, Uid{kNobody});
  const auto first = calls[0];
  first.answer(200, "{}");
  EXPECT_TRUE(soon([&] { return waiting() == 3; }));
}

}  // namespace
}  // namespace capacity::api
