#include <gmock/gmock.h>
#include <cstdlib>
#include <regex>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"
#include "sandbox/clouds/shared/wire.h"
#include "tests/providers/azure_rows.h"
#include "tests/providers/overrides_file.h"

// Holds every call that we can make, and every reply of the stand-in, against Microsoft's own
// description of the API.
namespace capacity::test::azure_contract {

using testing::HasSubstr;

class Description {
 public:
  explicit Description(Json document) : document_(std::move(document)) {
    for (const auto& operation : document_["operations"]) {
      auto path = text_at(operation, "path");
      path = std::regex_replace(path, std::regex(R"(\{parentResourcePath\}/)"), "(.+/)?");
      paths_.emplace_back(std::regex_replace(path, std::regex(R"(\{\w+\})"), "[^/]+"),
                          std::regex::icase);
    }
  }

  // What is wrong with a call and its reply, one fault to a line.
  std::string faults_of(const Json& exchange) {
    faults_.clear();
    const auto target = text_at(exchange, "target");
    const auto mark = target.find('?');
    auto query = standins::decode_form(mark == std::string::npos ? "" : target.substr(mark + 1));
    const auto* operation = find_operation(text_at(exchange, "method"), target.substr(0, mark));
    if (operation == nullptr) return "no such operation\n";
    met_.insert(text_at(*operation, "name"));
    if (query["api-version"] != text_at(*operation, "version")) faults_ += "another api-version\n";
    query.erase("$skiptoken");  // a nextLink is the service's own affair
    for (const auto& [name, value] : query) {
      if (!contains((*operation)["query"], name)) faults_ += fmt::format("no parameter {}\n", name);
    }
    check_body("request", text_at(exchange, "request"), json_at(*operation, "request"));
    const auto status = std::to_string(count_at(exchange, "status").value_or(0));
    if (status >= "400") {
      check_body("reply", text_at(exchange, "reply"), json_at(document_, "error"));
    } else if (!json_at(*operation, "replies").contains(status)) {
      faults_ += fmt::format("no status {}\n", status);
    } else {
      check_body("reply", text_at(exchange, "reply"), json_at(*operation, "replies", status));
    }
    return faults_;
  }

  const std::set<std::string>& operations_met() const { return met_; }

 private:
  const Json* find_operation(const std::string& method, const std::string& path) const {
    const auto& operations = json_at(document_, "operations");
    for (std::size_t at = 0; at < paths_.size(); ++at) {
      if (text_at(operations[at], "method") == method && std::regex_match(path, paths_[at])) {
        return &operations[at];
      }
    }
    return nullptr;
  }

  void check_body(const std::string& where, const std::string& body, const Json& schema) {
    if (body.empty() != schema.is_null()) {
      faults_ += fmt::format("the {}'s body is wrong or missing\n", where);
    } else if (!body.empty()) {
      check_value(where, Json::parse(body), schema);
    }
  }

  static bool has_type(const Json& value, const Json& schema) {
    const auto type = text_at(schema, "type");
    if (type == "integer") return value.is_number_integer();
    if (schema.contains("enum")) return contains(schema["enum"], value);
    return type == "any" || type == value.type_name();
  }

  void check_value(const std::string& where, const Json& value, const Json& member) {
    const auto& schema =
        member.contains("$ref") ? json_at(document_, "models", text_at(member, "$ref")) : member;
    if (schema.is_null()) {
      faults_ += fmt::format("{} is unknown\n", where);
    } else if (member.contains("readOnly") && where.starts_with("request")) {
      faults_ += fmt::format("{} is read-only\n", where);
    } else if (!has_type(value, schema)) {
      faults_ += fmt::format("{} cannot be {}\n", where, value.dump());
    } else if (schema.contains("items")) {
      for (const auto& item : value) check_value(where + "[]", item, schema["items"]);
    } else if (text_at(schema, "type") == "object") {
      for (const auto& name : json_at(schema, "required")) {
        if (value.contains(text_at(name))) continue;
        faults_ += fmt::format("{}.{} is required\n", where, text_at(name));
      }
      for (const auto& entry : value.items()) {
        const auto& known = json_at(schema, "properties", entry.key());
        check_value(where + "." + entry.key(), entry.value(),
                    known.is_null() ? json_at(schema, "additionalProperties") : known);
      }
    }
  }

  Json document_;
  std::vector<std::regex> paths_;  // of each operation
  std::set<std::string> met_;
  std::string faults_;
};

// Takes a source through everything that makes a call or gets a reply of its own.
Json every_exchange(Rig& rig) {
  EXPECT_TRUE(rig.cloud->enforce(R"([{"AssignableScopes": ["/"], "Actions": ["*/read"]},
                                     {"AssignableScopes": ["/"], "Actions": ["*"]}])"));
  rig.control({"record"});
  rig.control({"page-size", "1"});
  rig.provider->check();
  EXPECT_TRUE(rig.provider->rights());
  const auto machines = rig.views[rig.obtain(2)].machines;
  rig.control({rig.source.traits.preemptible ? "preempt" : "vanish", machines[0].addresses[0]});
  rig.cloud->add_fault({standins::Fault::Kind::kThrottle, "virtualMachines.listAll"});
  rig.cloud->set_stock(Rig::kSource, 0);
  EXPECT_FALSE(rig.until(rig.order(1), OrderView::Phase::kGranted));
  EXPECT_TRUE(rig.release_all());
  return Json::parse(rig.control({"record"}));
}

// The files that the manual shows, each in a block of JSON.
std::vector<std::string> overrides_in_the_manual() {
  const auto page = read_file(CAPACITY_SOURCE_DIR "/docs/azure.md").value();
  const std::string opening = "```json\n";
  std::vector<std::string> files;
  for (auto at = page.find(opening); at != std::string::npos; at = page.find(opening, at)) {
    at += opening.size();
    files.push_back(page.substr(at, page.find("```", at) - at));
  }
  return files;
}

class AzureContract : public testing::Test {
 protected:
  void SetUp() override {
    const auto text = read_file(CAPACITY_SOURCE_DIR "/.deps/azure-api.json", 64U << 20U);
    const char* ci = std::getenv("CI");
    if (!text && (ci == nullptr || std::string_view(ci) != "true")) {
      GTEST_SKIP() << text.error() << "; scripts/fetch-azure-api makes it";
    }
    ASSERT_TRUE(text) << text.error();
    description_ = std::make_unique<Description>(Json::parse(*text));
  }

  void expect_sound(const Json& exchanges) {
    for (const auto& exchange : exchanges) {
      if (!checked_.insert(exchange.dump()).second) continue;
      EXPECT_EQ(description_->faults_of(exchange), "") << exchange.dump();
    }
  }

  std::unique_ptr<Description> description_;
  std::set<std::string> checked_;
};

TEST_F(AzureContract, EveryRequestAndReplyFitsMicrosoftsDescription) {
  for (const auto& row : {azure_listed(), azure_created(), azure_spot()}) {
    Rig rig(row);
    if (rig.source.kind == "on-demand") use_availability_set(rig);
    rig.control({"image", "/properties/features",
                 rig.source.kind == "spot"
                     ? R"([{"name": "SecurityType", "value": "TrustedLaunch"}])"
                     : R"([{"name": "SecurityType", "value": "ConfidentialVM"}])"});
    rig.control({"image", "/properties/purchasePlan",
                 R"({"name": "hpc", "publisher": "maker", "product": "linux"})"});
    expect_sound(every_exchange(rig));
  }
  EXPECT_THAT(
      description_->operations_met(),
      testing::ElementsAre("AvailabilitySets.get", "GalleryImages.get", "NetworkInterfaces.list",
                           "Permissions.list_for_resource", "Permissions.list_for_resource_group",
                           "ResourceSkus.list", "Usage.list", "VirtualMachines.create_or_update",
                           "VirtualMachines.deallocate", "VirtualMachines.delete",
                           "VirtualMachines.instance_view", "VirtualMachines.list",
                           "VirtualMachines.list_all", "VirtualMachines.start"));
}

TEST_F(AzureContract, SoDoTheOverridesInTheManual) {
  Rig rig(azure_created());
  ASSERT_TRUE(rig.cloud->enforce(R"([{"AssignableScopes": ["/"], "Actions": ["*"]}])"));
  rig.control({"record"});
  const auto files = overrides_in_the_manual();
  EXPECT_GE(files.size(), 3U);
  for (const auto& file : files) {
    write_body_overrides(rig, file);
    rig.obtain(1);
    EXPECT_TRUE(rig.release_all());
  }
  expect_sound(Json::parse(rig.control({"record"})));
}

TEST_F(AzureContract, APlantedMistakeIsCaught) {
  Rig rig(azure_spot());
  rig.control({"record"});
  rig.obtain(1);
  Json sound;
  for (const auto& exchange : Json::parse(rig.control({"record"}))) {
    if (exchange["method"] == "PUT") sound = exchange;
  }
  ASSERT_EQ(description_->faults_of(sound), "");
  const struct {
    const char* part;
    std::string from;
    const char* to;
    const char* says;
  } cases[] = {
      {"target", "/virtualMachines/", "/virtualMachine/", "no such operation"},
      {"target", "2022-08-01", "2022-08-02", "another api-version"},
      {"target", "?", "?force=1&", "no parameter force"},
      {"request", "vmSize", "vmsize", "request.properties.hardwareProfile.vmsize is unknown"},
      {"request", R"("Spot")", R"("Cheap")", "request.properties.priority cannot be"},
      {"request", R"("primary":true)", R"("primary":"true")", "properties.primary cannot be"},
      {"request", R"("createOption":"FromImage",)", "", "osDisk.createOption is required"},
      {"request", R"("priority")", R"("vmId")", "request.properties.vmId is read-only"},
      {"reply", R"("location")", R"("region")", "reply.region is unknown"},
  };
  for (const auto& c : cases) {
    auto spoilt = sound;
    auto text = text_at(sound, c.part);
    spoilt[c.part] = text.replace(text.find(c.from), c.from.size(), c.to);
    EXPECT_THAT(description_->faults_of(spoilt), HasSubstr(c.says));
  }
  sound["status"] = 202;
  EXPECT_THAT(description_->faults_of(sound), HasSubstr("no status 202"));
}

}  // namespace capacity::test::azure_contract
