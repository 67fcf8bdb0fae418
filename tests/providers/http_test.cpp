#include <gmock/gmock.h>
#include <cstdlib>

#include "providers/shared/encoding.h"
#include "providers/shared/http.h"
#include "providers/shared/token_cache.h"
#include "sandbox/clouds/shared/wire.h"

namespace capacity::test::http {

using standins::LoopbackServer;
using standins::WireReply;
using standins::WireRequest;
using testing::HasSubstr;

std::unique_ptr<LoopbackServer> replying(const WireReply& reply) {
  return LoopbackServer::start([reply](const WireRequest&) { return reply; }).value();
}

std::string error_from(const HttpRequest& request) {
  const auto response = HttpClient().send(request);
  return response ? "delivered" : response.error().message;
}

TEST(Http, DeliversAnyStatusAndFollowsNoRedirect) {
  const auto elsewhere = replying({200, "followed"});
  const auto server = replying({.status = 302, .headers = {{"Location", elsewhere->url()}}});
  const auto response = HttpClient().send({.url = server->url()}).value();
  EXPECT_EQ(response.status, 302);
  EXPECT_EQ(response.header("LOCATION"), elsewhere->url());
}

TEST(Http, UsesNoProxyForLoopback) {
  const auto proxy = replying({200, "proxy"});
  const auto server = replying({200, "direct"});
  setenv("http_proxy", proxy->url().c_str(), 1);
  setenv("no_proxy", "", 1);
  EXPECT_EQ(HttpClient().send({.url = server->url()}).value().body, "direct");
  unsetenv("http_proxy");
}

TEST(Http, RefusesWhatItMustNotSend) {
  const auto server = replying({});
  // The same server, under a spelling that is not on the list of local addresses.
  const auto unlisted =
      "http://[::ffff:127.0.0.1]" + server->url().substr(server->url().rfind(':'));
  EXPECT_THAT(error_from({.url = unlisted}), HasSubstr("without TLS"));
  EXPECT_THAT(error_from({.url = ""}), HasSubstr("not a URL"));
  const auto split_header =
      error_from({.url = server->url(), .headers = {"Token: s3cret\r\nA: b"}});
  EXPECT_THAT(split_header, HasSubstr("header Token holds a line break"));
  EXPECT_THAT(split_header, testing::Not(HasSubstr("s3cret")));
}

TEST(Http, GivesUpOnAHugeOrBrokenReplyWithoutQuotingTheUrl) {
  const auto huge = replying({200, std::string(HttpClient::kLargestReply + 1, 'x')});
  EXPECT_THAT(error_from({.url = huge->url()}), HasSubstr("larger than the limit"));
  const auto broken = replying({.status = 0});
  const auto error = error_from({.url = broken->url() + "/?key=s3cret"});
  EXPECT_THAT(error, HasSubstr("no reply from 127.0.0.1"));
  EXPECT_THAT(error, testing::Not(HasSubstr("s3cret")));
}

TEST(Encoding, MatchesTheRfcs) {
  EXPECT_EQ(form_encode({{"a b", "x&y=~é"}, {"empty", ""}}), "a%20b=x%26y%3D~%C3%A9&empty=");
  EXPECT_EQ(base64("fooba"), "Zm9vYmE=");
  EXPECT_EQ(base64(""), "");
  EXPECT_EQ(base64_url("\xfb\xff"), "-_8");
}

TEST(TokenCache, RenewsEarlyAndOutlastsAFailedRenewal) {
  Time now{};
  int fetches = 0;
  bool down = false;
  TokenCache<int> cache([&] { return now; },
                        [&]() -> CloudResult<Expiring<int>> {
                          if (down) return cloud_error(CloudError::Kind::kUnknown, "down");
                          return Expiring<int>{++fetches, now + 1h};
                        });
  EXPECT_EQ(cache.get().value(), 1);
  now += 56min;
  EXPECT_EQ(cache.get().value(), 1);
  now += 1min;
  EXPECT_EQ(cache.get().value(), 2);
  down = true;
  now += 59min;
  EXPECT_EQ(cache.get().value(), 2);
  now += 1min;
  EXPECT_FALSE(cache.get());
}

}  // namespace capacity::test::http
