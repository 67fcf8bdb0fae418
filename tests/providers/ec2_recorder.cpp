#include "tests/providers/ec2_recorder.h"

#include "capacity/text.h"
#include "providers/shared/http.h"
#include "tests/providers/ec2_rows.h"

namespace capacity::test {
namespace {

using standins::field;

// Stands between a provider and its stand-in, whose own log has no replies and no secrets.
class Recorder {
 public:
  Recorder(Rig& rig, Json& exchanges) : exchanges_(exchanges) {
    auto& settings = rig.context.config.settings;
    const auto url = settings.get("endpoint");
    server_ = standins::LoopbackServer::start([this, url](const standins::WireRequest& request) {
                return pass_on(url, request);
              }).value();
    for (const std::string service : {"ec2", "sts", "quotas"}) {
      settings.values[service == "ec2" ? "endpoint" : service + "_endpoint"] = server_->url();
    }
    rig.restart();
  }

 private:
  standins::WireReply pass_on(const std::string& url, const standins::WireRequest& request) {
    HttpRequest onward{.method = request.method, .url = url + request.target, .body = request.body};
    // The signature covers the Host header, so that goes on as it came.
    for (const auto& [name, value] : request.headers) {
      if (name.starts_with("x-amz-") ||
          contains(std::array{"authorization", "content-type", "host"}, name)) {
        onward.headers.push_back(fmt::format("{}: {}", name, value));
      }
    }
    const auto reply = http_.send(onward).value();
    const auto target = field(request.headers, "x-amz-target");
    const auto action = target.empty() ? field(standins::decode_form(request.body), "Action")
                                       : target.substr(target.find('.') + 1);
    const auto* service = action.starts_with("AssumeRole") ? "sts" : "ec2";
    const std::lock_guard lock(mutex_);
    exchanges_.push_back({{"action", action},
                          {"service", target.empty() ? service : "service-quotas"},
                          {"target", target},
                          {"request", request.body},
                          {"status", reply.status},
                          {"reply", reply.body}});
    return {reply.status, reply.body, reply.header("content-type")};
  }

  std::mutex mutex_;
  Json& exchanges_;
  HttpClient http_;
  std::unique_ptr<standins::LoopbackServer> server_;
};

void make_every_call(Rig& rig) {
  rig.control({"page-size", "2"});
  rig.provider->check();
  // That refills the rate limit, which a dry run would otherwise wait for.
  rig.pass(10s);
  const auto key = rig.obtain(3);
  EXPECT_TRUE(rig.provider->rights());
  rig.control({"untag", rig.views[key].machines[1].name});
  rig.control({"vanish", rig.views[key].machines[1].name});
  rig.orders[key].unwanted = {rig.views[key].machines[0].name};
  rig.until([&] { return rig.orders[key].machines.size() == 1; });
  EXPECT_TRUE(rig.release_all());
  if (const auto offers = rig.provider->offers({1, rig.now() + 2 * kDay, rig.now() + 3 * kDay})) {
    EXPECT_TRUE(rig.provider->book(offers->front(), {"window1"}));
  }
}

Row with(Row row, const std::vector<std::vector<std::string>>& controls) {
  row.controls.insert(row.controls.end(), controls.begin(), controls.end());
  return row;
}

}  // namespace

Json record_every_aws_call() {
  const std::string grouped = R"(placement_group = "fast")";
  auto exchanges = Json::array();
  for (const auto& row :
       {with(ec2_on_demand(grouped),
             {{"reserved-instance", "main"}, {"template-cards", "main", "2"}}),
        with(ec2_assuming(ec2_with_efa("p6e-gb200.36xlarge", 4)), {{"card-types", "yes"}}),
        with(ec2_by_id(), {{"set-reservation", "main", "interruptible", "yes"},
                           {"set-reservation", "main", "unused-payer", "444455556666"}}),
        ec2_by_web_identity(), ec2_spot(), ec2_group(), ec2_per_job(grouped), ec2_block()}) {
    SCOPED_TRACE(row.name);
    Rig rig(row);
    const Recorder recorder(rig, exchanges);
    make_every_call(rig);
    // Its open connections would keep the recorder from stopping.
    rig.restart();
  }
  return exchanges;
}

}  // namespace capacity::test
