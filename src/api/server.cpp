#include "api/server.h"

#include <sys/resource.h>
#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "api/credential.h"
#include "api/messages.h"
#include "capacity/text.h"

namespace capacity::api {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Serial = std::uint64_t;

// So that a flood from one host leaves munged's queue short for the others.
constexpr std::size_t kChecksPerAddress = 4;

// One connection, which carries one call.
struct Session {
  explicit Session(tcp::socket accepted)
      : socket(std::move(accepted)), deadline(socket.get_executor()) {}

  tcp::socket socket;
  asio::steady_timer deadline;
  Serial serial = 0;
  std::string address;
  std::string party;  // the address, until the credential names a user
  std::optional<Signed> caller;
  std::size_t body_bytes = 0;
  bool scrape = false;  // it came to the metrics port
  bool answered = false;
  std::atomic<bool> closed = false;
  boost::beast::flat_buffer buffer;
  http::request_parser<http::string_body> parser;
  http::response<http::string_body> response;
};
using SessionPtr = std::shared_ptr<Session>;

// What one user, or one address that has not yet said who it is, takes up. Oldest first.
struct Party {
  std::set<Serial> sessions;
  std::set<Serial> handled;
  std::set<Serial> waiting;
  std::size_t body_bytes = 0;
};

// Everything here happens on the one I/O thread, except the calls to munged, which block.
class Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(BrokerConfig config, std::function<void(Call)> handle, ServerLimits limits,
           std::function<std::string()> metrics)
      : config_(std::move(config)),
        handle_(std::move(handle)),
        limits_(limits),
        metrics_(std::move(metrics)) {}

  Result<> start() {
    auto listening = listen(calls_, config_.port, "port");
    if (listening && metrics_ && config_.metrics_port != 0) {
      listening = listen(scrapes_, config_.metrics_port, "metrics_port");
    }
    if (listening) thread_ = std::thread([this] { io_.run(); });
    return listening;
  }

  void stop() {
    io_.stop();
    thread_.join();
    munge_.stop();
    munge_.join();
    calls_.acceptor.close();
    scrapes_.acceptor.close();
    while (!sessions_.empty()) close(SessionPtr(sessions_.begin()->second));
  }

 private:
  struct Port {
    tcp::acceptor acceptor;
    asio::steady_timer pause{acceptor.get_executor()};
  };

  Result<> listen(Port& port, int number, std::string_view key) {
    try {
      const auto found = tcp::resolver(io_).resolve(config_.host, std::to_string(number));
      port.acceptor = tcp::acceptor(io_, found.begin()->endpoint());
    } catch (const boost::system::system_error& e) {
      return fail("cannot listen on {}:{}: {}; check broker.host and broker.{}", config_.host,
                  number, e.code().message(), key);
    }
    accept(port);
    return {};
  }

  void accept(Port& port) {
    port.acceptor.async_accept([this, &port](error_code error, tcp::socket socket) {
      if (error) {
        // Out of descriptors, most likely, so accepting again at once would spin.
        port.pause.expires_after(50ms);
        port.pause.async_wait([this, &port](error_code) { accept(port); });
        return;
      }
      const auto session = std::make_shared<Session>(std::move(socket));
      session->scrape = &port == &scrapes_;
      open(session);
      accept(port);
    });
  }

  void open(const SessionPtr& session) {
    error_code error;
    session->address = session->socket.remote_endpoint(error).address().to_string();
    if (error) return;
    if (sessions_.size() >= limits_.connections) make_room();
    session->serial = ++last_serial_;
    sessions_[session->serial] = session;
    enter(*session, session->address);
    close_after(session, limits_.header_timeout);
    // The size is checked once we know the caller, so that the refusal can be signed.
    session->parser.body_limit(UINT64_MAX);
    http::async_read_header(session->socket, session->buffer, session->parser,
                            [this, session](error_code failed, std::size_t) {
                              if (failed || session->closed) return close(session);
                              session->scrape ? serve_metrics(session) : wait_for_turn(*session);
                            });
  }

  void make_room() {
    const auto largest =
        std::max_element(parties_.begin(), parties_.end(), [](const auto& a, const auto& b) {
          return a.second.sessions.size() < b.second.sessions.size();
        });
    close(SessionPtr(sessions_.at(*largest->second.sessions.begin())));
  }

  void serve_metrics(const SessionPtr& session) {
    const auto& request = session->parser.get();
    const bool known = request.method() == http::verb::get && request.target() == "/metrics";
    respond(session, known ? 200 : 404, known ? metrics_() : "only GET /metrics is served here");
  }

  void identify(const SessionPtr& session) {
    if (io_.stopped()) return;
    asio::post(munge_, [this, session] {
      if (session->closed) return;
      auto caller = verify(config_, std::string(session->parser.get()[kCredentialHeader]));
      asio::post(io_, [this, session, caller] {
        if (session->closed) return;
        caller ? admit(session, *caller) : respond(session, 401, caller.error());
      });
    });
  }

  void admit(const SessionPtr& session, const Signed& caller) {
    leave(*session);
    auto& party = enter(*session, fmt::format("uid {}", caller.signer.value));
    session->caller = caller;
    close_after(session, limits_.call_timeout);
    const auto& request = session->parser.get();
    const auto size = session->parser.content_length();
    if (caller.statement.subject != request_subject(request.method_string(), request.target())) {
      return respond(session, 401, "the credential was made for another request");
    }
    if (request.method() != http::verb::post) return respond(session, 405, "only POST is served");
    if (!size || *size > limits_.body_bytes) {
      return respond(session, 413,
                     fmt::format("a request must state its length, which is at most {} bytes",
                                 limits_.body_bytes));
    }
    if (party.body_bytes + *size > limits_.body_bytes_per_user) {
      return respond(session, 429, "you have too many requests in progress; try again later");
    }
    session->body_bytes = *size;
    party.body_bytes += *size;
    http::async_read(session->socket, session->buffer, session->parser,
                     [this, session](error_code failed, std::size_t) {
                       failed || session->closed ? close(session) : enqueue(session);
                     });
  }

  void enqueue(const SessionPtr& session) {
    const auto& request = session->parser.get();
    if (digest_of(request.body()) != session->caller->statement.digest) {
      return respond(session, 401, "the credential was made for another body");
    }
    const bool long_poll = request.target() == Gate::kRoute || request.target() == Join::kRoute;
    if (long_poll || session->caller->signer == Uid{0}) return dispatch(*session);
    wait_for_turn(*session);
  }

  void wait_for_turn(const Session& session) {
    auto& party = parties_.at(session.party);
    party.waiting.insert(session.serial);
    serve_next(party);
  }

  // An address's sessions wait to be identified, and a user's to be handled.
  void serve_next(Party& party) {
    if (party.waiting.empty()) return;
    const auto next = sessions_.at(*party.waiting.begin());
    if (party.handled.size() >= (next->caller ? limits_.calls_per_user : kChecksPerAddress)) return;
    party.handled.insert(party.waiting.extract(next->serial));
    next->caller ? dispatch(*next) : identify(next);
  }

  void dispatch(Session& session) {
    if (io_.stopped()) return;
    const auto answer = [weak = weak_from_this(), serial = session.serial](int status,
                                                                           std::string body) {
      const auto self = weak.lock();
      if (!self) return;
      asio::post(self->io_, [self = self.get(), serial, status, body = std::move(body)]() mutable {
        const auto found = self->sessions_.find(serial);
        if (found != self->sessions_.end()) self->respond(found->second, status, std::move(body));
      });
    };
    auto& request = session.parser.get();
    try {
      handle_({std::string(request.target()), std::move(request.body()), session.caller->signer,
               session.address, answer});
    } catch (const std::exception& e) {
      answer(400, fmt::format("cannot serve this request: {}", one_line(e.what())));
    }
  }

  void respond(const SessionPtr& session, int status, std::string body) {
    if (std::exchange(session->answered, true)) return;
    auto& response = session->response;
    response.result(static_cast<unsigned>(status));
    response.set(http::field::content_type, status != 200     ? "text/plain"
                                            : session->scrape ? "text/plain; version=0.0.4"
                                                              : "application/json");
    response.keep_alive(false);
    response.body() = std::move(body);
    response.prepare_payload();
    if (!session->caller) return write(session);
    asio::post(munge_, [this, session] {
      auto& reply = session->response;
      const Statement statement{reply_subject(reply.result_int()), digest_of(reply.body()),
                                session->caller->statement.nonce};
      const auto credential = sign(config_, statement, session->caller->signer);
      if (credential) reply.set(kCredentialHeader, *credential);
      asio::post(io_, [this, session, ok = credential.has_value()] {
        ok ? write(session) : close(session);
      });
    });
  }

  void write(const SessionPtr& session) {
    http::async_write(session->socket, session->response,
                      [this, session](error_code, std::size_t) { close(session); });
  }

  void close_after(const SessionPtr& session, Seconds timeout) {
    session->deadline.expires_after(timeout);
    session->deadline.async_wait([this, session](error_code cancelled) {
      if (!cancelled) close(session);
    });
  }

  void close(const SessionPtr& session) {
    if (session->closed.exchange(true)) return;
    error_code ignored;
    session->socket.close(ignored);
    session->deadline.cancel();
    sessions_.erase(session->serial);
    leave(*session);
  }

  Party& enter(Session& session, std::string name) {
    session.party = std::move(name);
    auto& party = parties_[session.party];
    party.sessions.insert(session.serial);
    return party;
  }

  void leave(const Session& session) {
    auto& party = parties_.at(session.party);
    for (auto* set : {&party.sessions, &party.handled, &party.waiting}) set->erase(session.serial);
    party.body_bytes -= session.body_bytes;
    serve_next(party);
    if (party.sessions.empty()) parties_.erase(session.party);
  }

  const BrokerConfig config_;
  const std::function<void(Call)> handle_;
  const ServerLimits limits_;
  const std::function<std::string()> metrics_;
  asio::io_context io_;
  asio::thread_pool munge_{2};
  Port calls_{tcp::acceptor(io_)};
  Port scrapes_{tcp::acceptor(io_)};
  Serial last_serial_ = 0;
  std::map<Serial, SessionPtr> sessions_;
  std::map<std::string, Party> parties_;
  std::thread thread_;
};

// A late answer may keep the listener alive, but not its threads or its port.
class RunningServer : public Server {
 public:
  explicit RunningServer(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {}
  ~RunningServer() override { listener_->stop(); }

 private:
  std::shared_ptr<Listener> listener_;
};

// A quarter of the descriptors stay free for the ledger, Slurm and the clouds.
std::size_t room_for_connections() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur / 4 * 3;
}

}  // namespace

Result<std::unique_ptr<Server>> start_server(const BrokerConfig& config,
                                             std::function<void(Call)> handle, ServerLimits limits,
                                             std::function<std::string()> metrics) {
  limits.connections = std::min(limits.connections, room_for_connections());
  auto listener = std::make_shared<Listener>(config, std::move(handle), limits, std::move(metrics));
  if (const auto started = listener->start(); !started) return tl::unexpected(started.error());
  return std::make_unique<RunningServer>(std::move(listener));
}

}  // namespace capacity::api
