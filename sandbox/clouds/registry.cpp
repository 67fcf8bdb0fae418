#include <map>

#include "sandbox/clouds/shared/service.h"
#include "sandbox/clouds/stand_in.h"

namespace capacity::standins {

#define CAPACITY_STAND_IN(name) std::unique_ptr<Service> make_##name##_service(const World&);
#include "registered_stand_ins.inc"
#undef CAPACITY_STAND_IN

Result<std::unique_ptr<StandIn>> make_stand_in(const StandInOptions& options) {
  static const std::map<std::string, MakeService> makers = {
#define CAPACITY_STAND_IN(name) {#name, make_##name##_service},
#include "registered_stand_ins.inc"
#undef CAPACITY_STAND_IN
  };
  const auto maker = makers.find(options.cloud.kind);
  if (maker == makers.end()) {
    return fail("cloud {} is of kind {}, which has no stand-in", options.cloud.name,
                options.cloud.kind);
  }
  return serve(options, maker->second);
}

}  // namespace capacity::standins
