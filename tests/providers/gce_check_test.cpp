#include <gmock/gmock.h>

#include "providers/kinds.h"
#include "providers/shared/json_fields.h"
#include "system/files.h"
#include "tests/providers/gce_rows.h"

namespace capacity::test::gce_check {

using Level = Finding::Level;
using testing::HasSubstr;
using testing::Not;

TEST(GceCheck, NamesEachMistakeWithItsFix) {
  const struct {
    std::function<void(Rig&)> spoil;
    Level level;
    const char* says;
  } cases[] = {
      {[](Rig& r) { r.control({"revoke-credentials"}); }, Level::kError,
       "cannot log in: Google refused the credentials"},
      {[](Rig& r) {
         r.control({"deny", "compute.instances.list"});
       },
       Level::kError, "the credentials are good, but may not list"},
      {[](Rig& r) { r.context.config.settings.values["project"] = "typo"; }, Level::kError,
       "correct project"},
      {[](Rig& r) { r.source.settings.values["template"] = "typo"; }, Level::kError,
       "global/instanceTemplates/typo does not exist"},
      {[](Rig& r) { r.pool.gpus = 16; }, Level::kError, "8 GPUs, but pool gpu promises"},
      {[](Rig& r) { r.source.zones = {"us-east1-b"}; }, Level::kError, "team is not in us-east1-b"},
      {[](Rig& r) {
         r.control({"template", "/machineType", R"("g2-standard-4")"});
       },
       Level::kError, "is for a3-highgpu-8g, but the template makes g2-standard-4"},
      {[](Rig& r) {
         r.control({"template", "/serviceAccounts/0/email", R"("default")"});
       },
       Level::kWarning, "every job can act as default"},
      {[](Rig& r) {
         r.control({"template", "/serviceAccounts/0/email",
                    R"("slurm-capacity@research.iam.gserviceaccount.com")"});
       },
       Level::kWarning, "the broker's account"},
  };
  for (const auto& c : cases) {
    Rig rig(gce_reservation());
    EXPECT_EQ(rig.findings(c.level), "");
    c.spoil(rig);
    rig.restart();
    EXPECT_THAT(rig.findings(c.level), HasSubstr(c.says));
  }
}

TEST(GceCheck, ComparesTheRegionsQuotaWithThePool) {
  for (const auto& [row, metric] : {std::pair(gce_on_demand(), "quota NVIDIA_A100_GPUS"),
                                    std::pair(gce_dws(), "quota PREEMPTIBLE_NVIDIA_A100_GPUS")}) {
    Rig rig(row);
    EXPECT_THAT(rig.findings(Level::kOk), HasSubstr("a3-highgpu-8g in us-central1 is not checked"));
    rig.pool.gpu = "a100";
    rig.cloud->add_source(rig.pool, rig.source);
    rig.restart();
    EXPECT_EQ(rig.findings(Level::kWarning), "");
    rig.control({"quota", Rig::kSource, "2"});
    EXPECT_THAT(rig.findings(Level::kWarning),
                HasSubstr(metric + std::string(" in us-central1 is 16, which holds 2 such")));
    rig.control({"quota", Rig::kSource, "0"});
    EXPECT_THAT(rig.findings(Level::kError), HasSubstr("have it raised to 48"));
  }
}

TEST(GceCheck, CountsOnlyTheCpusThatTheTemplateShows) {
  Rig rig(gce_on_demand());
  rig.control({"template", "/advancedMachineFeatures/threadsPerCore", "1"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("has 48 CPUs"));
}

TEST(GceShape, HasThreadsSocketsAndTheGpuThatTheMachineSees) {
  const struct {
    const char* type;
    int threads;
    int sockets;
    const char* gpu;
  } cases[] = {{"a3-megagpu-8g", 2, 2, "nvidia-h100-80gb"},
               {"a2-ultragpu-1g", 2, 0, "nvidia-a100-80gb"},
               {"a4x-highgpu-4g", 1, 0, "nvidia-gb200"},
               {"c2-standard-30", 2, 1, ""},
               {"c2-standard-60", 2, 2, ""},
               {"t2d-standard-4", 1, 0, ""}};
  Rig rig(gce_on_demand());
  for (const auto& c : cases) {
    SCOPED_TRACE(c.type);
    const auto shape = rig.connection->shape(c.type, "us-central1-a").value();
    EXPECT_EQ(shape.threads_per_core, c.threads);
    EXPECT_EQ(shape.sockets, c.sockets);
    EXPECT_EQ(shape.gpu, c.gpu);
  }
}

TEST(GceCredentials, ComeFromTheMetadataServerOnlyWhenAsked) {
  Rig rig(gce_dws());
  rig.obtain(1);
  EXPECT_EQ(rig.calls("token").size(), 1U) << "a token is kept while it lasts";
  EXPECT_EQ(rig.calls("token")[0].target, "/token");
  rig.context.config.settings.values["credentials"] = "metadata";
  rig.restart();
  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.calls("token").back().target, HasSubstr("/computeMetadata/v1/"));
}

TEST(GceCredentials, ABadKeyFileIsNamedAndNeverQuoted) {
  Rig rig(gce_dws());
  const auto path = rig.context.config.settings.get("credentials");
  const auto good = read_file(path).value();
  const auto pem = text_at(Json::parse(good), "private_key");
  const auto with = [&](const char* key, const Json& value) {
    auto json = Json::parse(good);
    json[key] = value;
    return json.dump();
  };
  const struct {
    std::string text;
    mode_t mode;
    const char* says;
  } cases[] = {
      {"\xEF\xBB\xBF" + good + "\r\n\r\n", 0600, ""},
      {good, 0640, "chmod 600"},
      {good.substr(0, good.size() / 2), 0600, "is not JSON"},
      {with("client_email", nullptr), 0600, "not a service account's key"},
      {with("private_key", pem.substr(0, 400)), 0600, "is damaged"},
      {with("private_key_id", "old"), 0600, "Invalid JWT Signature"},
  };
  for (const auto& c : cases) {
    ASSERT_TRUE(write_file(path, c.text, c.mode));
    rig.restart();
    const auto said = rig.findings(Level::kError);
    EXPECT_EQ(said.empty(), *c.says == '\0') << said;
    EXPECT_THAT(said, HasSubstr(c.says));
    EXPECT_THAT(said, Not(HasSubstr(pem.substr(40, 16))));
  }
}

TEST(GceConfig, RefusesWhatCouldNotBePartOfAUrl) {
  const auto& kinds = cloud_kinds();
  const auto refine = std::ranges::find(kinds, "gce", &CloudKind::name)->sources.front().refine;
  const auto accepts = [&](const char* zone, const char* name, const char* reservation) {
    Source source{.zones = {zone},
                  .settings = {{{"template", name}, {"reservation", reservation}}}};
    return refine(source).has_value();
  };
  EXPECT_TRUE(accepts("us-central1-a", "projects/p/global/instanceTemplates/t", "r"));
  EXPECT_TRUE(accepts("us-central1-a", "t", "projects/p/reservations/r/reservationBlocks/b"));
  EXPECT_FALSE(accepts("us-central1-a", "t", "r/reservationBlocks/b/../c"));
  EXPECT_FALSE(accepts("us-central1", "t", "r"));
  EXPECT_FALSE(accepts("us-central1-a", "t?x=1", "r"));
  EXPECT_FALSE(accepts("us-central1-a", "../instanceTemplates/t", "r"));
  EXPECT_FALSE(accepts("us-central1-a", "t", "owner/r"));
  EXPECT_FALSE(accepts("us-central1-a", "t", ""));
}

}  // namespace capacity::test::gce_check
