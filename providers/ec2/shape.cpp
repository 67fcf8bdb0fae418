#include "providers/ec2/shape.h"

namespace capacity::ec2 {

CloudResult<MachineShape> find_shape(Api& api, const std::string& instance_type) {
  const auto reply = api.call("DescribeInstanceTypes", {{"InstanceType.1", instance_type}});
  if (!reply) return tl::unexpected(reply.error());
  const auto item = reply->document_element().child("instanceTypeSet").child("item");
  MachineShape shape{.cpus = item.child("vCpuInfo").child("defaultVCpus").text().as_int(),
                     .memory_mb = item.child("memoryInfo").child("sizeInMiB").text().as_llong()};
  for (const auto model : item.child("gpuInfo").child("gpus").children("item")) {
    shape.gpu = model.child_value("name");
    shape.gpus += model.child("count").text().as_int();
  }
  return shape;
}

}  // namespace capacity::ec2
