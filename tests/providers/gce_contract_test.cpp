#include <gmock/gmock.h>
#include <cstdlib>
#include <mutex>
#include <regex>

#include "capacity/text.h"
#include "providers/shared/http.h"
#include "providers/shared/json_fields.h"
#include "sandbox/clouds/shared/wire.h"
#include "system/files.h"
#include "tests/providers/gce_rows.h"

// Holds every call that we can make against Google's own description of the API, and against the
// role that we print.
namespace capacity::test::gce_contract {

using testing::HasSubstr;
using testing::IsEmpty;

class Discovery {
 public:
  explicit Discovery(Json document) : document_(std::move(document)) {}

  // What is wrong with the call and any reply to it, one fault to a line.
  std::string faults_of(const standins::CallRecord& call, const std::string& reply = {}) {
    faults_.clear();
    const auto mark = call.target.find('?');
    const auto path =
        call.target.substr(0, mark).substr(1 + text_at(document_, "servicePath").size());
    const auto query =
        standins::decode_form(mark == std::string::npos ? "" : call.target.substr(mark + 1));
    const auto* method = find_method(call.method, path);
    if (method == nullptr) return "no such method\n";
    for (const auto& [name, value] : query) {
      if (text_at(*method, "parameters", name, "location") != "query" &&
          !document_["parameters"].contains(name)) {
        faults_ += fmt::format("no parameter {}\n", name);
      }
    }
    if (query.contains("fields")) check_fields(query.at("fields"), json_at(*method, "response"));
    if (method->contains("request") == call.body.empty()) faults_ += "a body is wrong or missing\n";
    if (!call.body.empty())
      check_value("body", Json::parse(call.body), json_at(*method, "request"));
    if (!reply.empty()) check_value("reply", Json::parse(reply), json_at(*method, "response"));
    return faults_;
  }

 private:
  const Json& resolve(const Json& schema) const {
    return schema.contains("$ref") ? json_at(document_, "schemas", text_at(schema, "$ref"))
                                   : schema;
  }

  const Json* find_method(const std::string& verb, const std::string& path) const {
    const auto parts = split(path, '/');
    for (const auto& resource : json_at(document_, "resources")) {
      for (const auto& method : json_at(resource, "methods")) {
        const auto pattern = text_at(method, "path");
        const auto fits = [&](std::string_view wanted, std::string_view part) {
          if (!wanted.starts_with('{')) return wanted == part;
          const auto close = wanted.find('}');
          if (!part.ends_with(wanted.substr(close + 1))) return false;
          const std::string name(wanted.substr(1, close - 1));
          const auto rule = text_at(method, "parameters", name, "pattern");
          return rule.empty() || std::regex_match(std::string(part), std::regex(rule));
        };
        const auto wanted = split(pattern, '/');
        const auto literal = [](std::string_view a, std::string_view b) {
          return a.starts_with('{') || a == b;
        };
        if (text_at(method, "httpMethod") == verb && std::ranges::equal(wanted, parts, literal) &&
            std::ranges::equal(wanted, parts, fits)) {
          return &method;
        }
      }
    }
    return nullptr;
  }

  void check_fields(const std::string& fields, const Json& response) {
    const auto& item = resolve(json_at(resolve(response), "properties", "items", "items"));
    const auto open = fields.find('(') + 1;
    const auto names = fields.substr(open, fields.size() - open - 1);
    for (const auto name : split(names, ',')) {
      if (!json_at(item, "properties").contains(name))
        faults_ += fmt::format("no field {}\n", name);
    }
  }

  static bool has_type(const Json& value, const Json& schema) {
    const auto type = text_at(schema, "type");
    if (type == "integer") return value.is_number_integer();
    if (type != value.type_name()) return false;
    if (text_at(schema, "format").ends_with("int64")) return count_at(value).has_value();
    if (schema.contains("enum")) return contains(schema["enum"], value);
    const auto rule = text_at(schema, "pattern");
    return rule.empty() || !value.is_string() || std::regex_match(text_at(value), std::regex(rule));
  }

  void check_value(const std::string& where, const Json& value, const Json& reference) {
    const auto& schema = resolve(reference);
    if (!has_type(value, schema)) {
      faults_ += fmt::format("{} cannot be {}\n", where, value.dump());
    } else if (value.is_array()) {
      for (const auto& item : value) check_value(where + "[]", item, schema["items"]);
    } else if (value.is_object()) {
      for (const auto& entry : value.items()) {
        const auto& known = json_at(schema, "properties", entry.key());
        check_value(where + "." + entry.key(), entry.value(),
                    known.is_null() ? json_at(schema, "additionalProperties") : known);
      }
    }
  }

  Json document_;
  std::string faults_;
};

// Stands between a provider and its stand-in, and keeps what they say.
class Tap {
 public:
  struct Exchange {
    standins::CallRecord call;
    std::string reply;  // empty for a refusal
  };

  explicit Tap(Rig& rig) {
    auto& settings = rig.context.config.settings;
    const auto cloud = settings.get("metadata_endpoint");
    server_ = standins::LoopbackServer::start([this, cloud](const standins::WireRequest& request) {
                return pass_on(cloud, request);
              }).value();
    for (const auto* key : {"endpoint", "resource_manager_endpoint"}) {
      settings.values[key] = server_->url() + settings.get(key).substr(cloud.size());
    }
    rig.restart();
  }

  std::vector<Exchange> exchanges() {
    const std::lock_guard lock(mutex_);
    return exchanges_;
  }

 private:
  standins::WireReply pass_on(const std::string& cloud, const standins::WireRequest& request) {
    HttpRequest copy{.method = request.method, .url = cloud + request.target, .body = request.body};
    for (const auto* name : {"authorization", "content-type"}) {
      copy.headers.push_back(fmt::format("{}: {}", name, standins::field(request.headers, name)));
    }
    const auto reply = http_.send(copy);
    if (!reply) return {.status = 0};
    const std::lock_guard lock(mutex_);
    exchanges_.push_back(
        {{.method = request.method, .target = request.target, .body = request.body},
         reply->ok() ? reply->body : ""});
    return {reply->status, reply->body};
  }

  HttpClient http_;
  std::mutex mutex_;
  std::vector<Exchange> exchanges_;
  std::unique_ptr<standins::LoopbackServer> server_;
};

// Skips the test, except in CI, if the document has not been fetched.
void load_discovery(const std::string& name, std::optional<Discovery>& into) {
  const auto text = read_file(CAPACITY_SOURCE_DIR "/.deps/" + name, 64U << 20U);
  const char* ci = std::getenv("CI");
  if (!text && (ci == nullptr || std::string_view(ci) != "true")) {
    GTEST_SKIP() << text.error() << "; scripts/install-deps fetches it with micromamba";
  }
  ASSERT_TRUE(text) << text.error();
  into.emplace(Json::parse(*text));
}

// Takes a source through everything that makes a call of its own.
void make_every_call(Rig& rig) {
  rig.control({"page-size", "2"});
  if (rig.source.kind != "dws") rig.control({"template", "/resourcePolicies", R"(["compact"])"});
  rig.control({"reservation", "/resourcePolicies/placement",
               R"("regions/us-central1/resourcePolicies/compact")"});
  rig.provider->check();
  const auto from = rig.now() + 5 * kDay;
  if (const auto offers = rig.provider->offers({1, from, from + kDay})) {
    EXPECT_TRUE(rig.provider->book(offers->at(0), {"window1"}));
    rig.pass(7 * kDay);
  }
  const auto key = rig.order(3);
  rig.round();
  rig.round(false);
  rig.restart();
  ASSERT_TRUE(rig.until(key, OrderView::Phase::kGranted));
  const auto machines = rig.views[key].machines;
  rig.control({"vanish", machines[0].addresses[0]});
  rig.control({"abandon", machines[2].addresses[0]});
  rig.orders[key].unwanted = {machines[1].name};
  rig.round();
  rig.control({"fail-machines", "ZONE_RESOURCE_POOL_EXHAUSTED"});
  rig.until(rig.order(1), OrderView::Phase::kGranted);
  rig.cloud->set_stock(Rig::kSource, 0);
  rig.until(rig.order(1), OrderView::Phase::kQueued);
  EXPECT_TRUE(rig.release_all());
}

std::vector<Row> every_kind() {
  return {gce_dws(),    gce_compact(), gce_on_demand(), gce_spot(),
          gce_shared(), gce_block(),   gce_bound()};
}

TEST(GceContract, TheQuestionOfRightsFitsResourceManagersDiscoveryDocument) {
  std::optional<Discovery> discovery;
  load_discovery("cloudresourcemanager.v1.json", discovery);
  if (!discovery) return;
  Rig rig(gce_dws());
  Tap tap(rig);
  ASSERT_TRUE(rig.provider->rights());
  auto [call, reply] = tap.exchanges().at(0);
  EXPECT_THAT(reply, HasSubstr("compute.instances.delete"));
  EXPECT_EQ(discovery->faults_of(call, reply), "");
  call.target += 's';
  EXPECT_THAT(discovery->faults_of(call), HasSubstr("no such method"));
}

TEST(GceContract, EveryRequestAndReplyFitsGooglesDiscoveryDocument) {
  std::optional<Discovery> loaded;
  load_discovery("compute.v1.json", loaded);
  if (!loaded) return;
  auto& discovery = *loaded;

  std::set<std::string> actions;
  std::set<std::string> checked;
  for (const auto& row : every_kind()) {
    Rig rig(row);
    Tap tap(rig);
    make_every_call(rig);
    for (const auto& right : rig.provider->rights().value_or(std::vector<Right>{})) {
      rig.control({"conditional", right.name});
    }
    EXPECT_TRUE(rig.provider->rights());
    for (const auto& call : rig.cloud->calls()) actions.insert(call.action);
    for (const auto& [call, reply] : tap.exchanges()) {
      if (!call.target.starts_with("/compute/") ||
          !checked.insert(fmt::format("{}{}{}{}", call.method, call.target, call.body, reply))
               .second)
        continue;
      EXPECT_EQ(discovery.faults_of(call, reply), "") << call.method << " " << call.target;
    }
  }
  EXPECT_EQ(actions.size(), 32U) << "the stand-in has a route for each call that we can make";

  const auto faults = [&](const char* path, const char* body) {
    return discovery.faults_of(
        {.method = "POST",
         .target = std::string("/compute/v1/projects/research/zones/z/") + path,
         .body = body});
  };
  EXPECT_THAT(
      discovery.faults_of(
          {.method = "GET", .target = "/compute/v1/projects/research/zones/z/reservations/r"},
          R"({"deploymentType":"TIGHT"})"),
      HasSubstr("reply.deploymentType"));
  EXPECT_THAT(faults("instances/bulkinsert", "{}"), HasSubstr("no such method"));
  EXPECT_THAT(faults("instances/bulkInsert?id=1", "{}"), HasSubstr("no parameter id"));
  EXPECT_THAT(faults("instances/bulkInsert", R"({"count":2})"), HasSubstr("body.count"));
  EXPECT_THAT(faults("instanceGroupManagers/g/resizeRequests", R"({"instances":[]})"),
              HasSubstr("body.instances"));
}

TEST(GcePolicy, GrantsNothingThatTheSourceDoesNotUse) {
  for (const auto& row : every_kind()) {
    Rig rig(row);
    make_every_call(rig);
    EXPECT_FALSE(rig.had_error(CloudError::Kind::kPermanent)) << rig.errors.back().message;
    EXPECT_EQ(rig.control({"unused-permissions"}), "") << row.name;
  }
}

TEST(GcePolicy, ACallOutsideTheRoleIsRefused) {
  Rig rig(gce_on_demand());
  rig.source.kind = "calendar";
  rig.restart();
  const auto from = rig.now() + 5 * kDay;
  const auto offers = rig.provider->offers({1, from, from + kDay});
  ASSERT_FALSE(offers);
  EXPECT_THAT(offers.error().message,
              HasSubstr("forbidden: Required 'compute.advice.calendarMode'"));
}

TEST(GcePolicy, ARefusedReleaseIsToldAndTriedAgain) {
  Rig rig(gce_on_demand());
  const auto key = rig.obtain(2);
  const auto policy = rig.connection->policy({rig.source}).value();
  rig.control({"deny", "compute.instances.delete"});
  rig.orders[key].unwanted = {rig.orders[key].machines[0]};
  rig.round();
  EXPECT_TRUE(rig.had_error(CloudError::Kind::kAuth));
  EXPECT_EQ(rig.orders[key].goal, OrderSpec::Goal::kUp) << "the other machine may have a job";
  ASSERT_TRUE(rig.cloud->enforce(policy.json));
  EXPECT_TRUE(rig.release_all());
}

TEST(GcePolicy, TerraformGrantsTheSamePermissions) {
  Rig rig(gce_dws());
  const auto policy = rig.connection->policy({rig.source}).value();
  const auto permissions = Json::parse(policy.json).at("includedPermissions");
  for (const auto& permission : permissions)
    EXPECT_THAT(policy.terraform, HasSubstr(permission.dump()));
  EXPECT_THAT(policy.terraform, HasSubstr(R"(project     = "research")"));
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
}

}  // namespace capacity::test::gce_contract
