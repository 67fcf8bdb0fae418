#pragma once

#include <functional>
#include <pugixml.hpp>
#include <string>

#include "providers/ec2/credentials.h"
#include "providers/ec2/pacer.h"
#include "providers/ec2/wire.h"

namespace capacity::ec2 {

// Appends "Filter.N.Name" and its values.
void add_filter(FormFields& fields, const std::string& name,
                const std::vector<std::string>& values);

struct Quota {
  std::string name;
  std::int64_t vcpus = 0;
};

// One region's Query API. Safe to share between threads.
class Api {
 public:
  explicit Api(const CloudContext& context);

  // Whether call() would go out now, and not be held back as kThrottled.
  bool has_room(const std::string& action, int machines = 0);
  CloudResult<pugi::xml_document> call(const std::string& action, const FormFields& fields,
                                       int machines = 0);
  // Gives `read` the root element of every page.
  CloudResult<> list(const std::string& action, const FormFields& fields,
                     const std::function<void(pugi::xml_node)>& read);

  // From Service Quotas. It is not asked if the config replaces only EC2's endpoint.
  bool can_read_quotas() const { return !quotas_url_.empty(); }
  CloudResult<Quota> read_quota(const std::string& code);

 private:
  CloudResult<pugi::xml_document> send(const std::string& action, FormFields fields);

  std::function<Time()> now_;
  std::string region_;
  std::string url_;
  std::string quotas_url_;
  HttpClient http_;
  Credentials credentials_;
  Pacer pacer_;
};

}  // namespace capacity::ec2
