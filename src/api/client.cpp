#include "api/client.h"

#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "api/credential.h"
#include "capacity/text.h"

namespace capacity::api {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;

constexpr Seconds kConnectTimeout = 3s;
constexpr std::uint64_t kReplyLimit = 1U << 30U;  // a month's books

// One connection, with one deadline for all that is done on it.
class Exchange {
 public:
  explicit Exchange(const ClientOptions& options)
      : from_(options.address), deadline_(Clock::now() + options.timeout) {}

  error_code connect(const BrokerConfig& broker) {
    error_code error;
    for (const auto& peer :
         tcp::resolver(io_).resolve(broker.host, std::to_string(broker.port), error)) {
      error = connect_to(peer.endpoint());
      if (!error) break;
    }
    return error;
  }

  tl::expected<Response, error_code> send(const Request& request) {
    // A refusal can come before the whole body is sent, so read even if writing failed.
    await(deadline_, [&](auto done) { http::async_write(socket_, request, done); });
    boost::beast::flat_buffer buffer;
    http::response_parser<http::string_body> parser;
    parser.body_limit(kReplyLimit);
    // Beast reports a body over the limit only when the header is read by itself.
    auto error = await(deadline_,
                       [&](auto done) { http::async_read_header(socket_, buffer, parser, done); });
    if (!error) {
      error = await(deadline_, [&](auto done) { http::async_read(socket_, buffer, parser, done); });
    }
    if (error) return tl::unexpected(error);
    return parser.release();
  }

 private:
  error_code connect_to(const tcp::endpoint& peer) {
    error_code error;
    socket_.close(error);
    socket_.open(peer.protocol(), error);
    if (!error && !from_.empty()) {
      const auto address = asio::ip::make_address(from_, error);
      if (!error) socket_.bind({address, 0}, error);
    }
    if (error) return error;
    return await(std::min(deadline_, Clock::now() + kConnectTimeout),
                 [&](auto done) { socket_.async_connect(peer, done); });
  }

  template <class Start>
  error_code await(Clock::time_point deadline, Start start) {
    std::optional<error_code> result;
    start([&result](error_code error, auto... /*bytes*/) { result = error; });
    io_.restart();
    io_.run_until(deadline);
    if (result) return *result;
    error_code ignored;
    socket_.close(ignored);
    io_.restart();
    io_.run();
    return asio::error::timed_out;
  }

  std::string from_;
  Clock::time_point deadline_;
  asio::io_context io_{1};
  tcp::socket socket_{io_};
};

Result<> check_reply(const BrokerConfig& broker, Uid broker_user, const Response& reply,
                     const std::string& nonce) {
  const auto proof = verify(broker, std::string(reply[kCredentialHeader]));
  if (!proof) return tl::unexpected(proof.error());
  if (proof->signer != broker_user) {
    return fail("it is signed by uid {}, not by {}", proof->signer.value, broker.user);
  }
  const auto& said = proof->statement;
  if (said.subject != reply_subject(reply.result_int()) || said.nonce != nonce ||
      said.digest != digest_of(reply.body())) {
    return fail("it is not what the broker signed for this request");
  }
  return {};
}

Result<Response> signed_exchange(const BrokerConfig& broker, const std::string& route,
                                 const std::string& body, const ClientOptions& options) {
  const auto where = fmt::format("{}:{}", broker.host, broker.port);
  const auto broker_user = broker_uid(broker);
  if (!broker_user) return tl::unexpected(broker_user.error());
  const Statement statement{request_subject("POST", route), digest_of(body), make_nonce()};
  const auto credential = sign(broker, statement, *broker_user);
  if (!credential) return tl::unexpected(credential.error());

  Request request(http::verb::post, route, 11, body);
  request.set(http::field::host, where);
  request.set(http::field::content_type, "application/json");
  request.set(kCredentialHeader, *credential);
  request.prepare_payload();

  Exchange exchange(options);
  if (const auto error = exchange.connect(broker)) {
    return fail("cannot reach the broker at {}: {}; check that capacityd is running", where,
                error.message());
  }
  auto reply = exchange.send(request);
  if (!reply) return fail("no reply from the broker at {}: {}", where, reply.error().message());
  // The broker cannot sign for a caller that it could not identify.
  if (reply->result() == http::status::unauthorized && reply->count(kCredentialHeader) == 0) {
    return fail("{} refused our credential: {}", where, one_line(reply->body()));
  }
  if (const auto checked = check_reply(broker, *broker_user, *reply, statement.nonce); !checked) {
    return fail("the reply from {} cannot be trusted: {}", where, checked.error());
  }
  return std::move(*reply);
}

}  // namespace

tl::expected<std::string, Failure> post(const BrokerConfig& broker, const std::string& route,
                                        const std::string& body, const ClientOptions& options) {
  auto reply = signed_exchange(broker, route, body, options);
  if (!reply) return tl::unexpected(Failure{0, reply.error()});
  if (reply->result() == http::status::ok) return std::move(reply->body());
  return tl::unexpected(Failure{static_cast<int>(reply->result_int()), reply->body()});
}

}  // namespace capacity::api
