#include "providers/ec2/parameters.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "capacity/text.h"

namespace capacity::ec2 {
namespace {

// Every member whose name differs on the wire, by its path with list positions left out.
const std::map<std::string, std::string>& wire_names() {
  static const std::map<std::string, std::string> names = {
      {"BlockDeviceMappings", "BlockDeviceMapping"},
      {"ElasticInferenceAccelerators", "ElasticInferenceAccelerator"},
      {"Ipv6Addresses", "Ipv6Address"},
      {"LicenseSpecifications", "LicenseSpecification"},
      {"NetworkInterfaces", "NetworkInterface"},
      {"NetworkInterfaces.Groups", "SecurityGroupId"},
      {"NetworkInterfaces.Ipv4Prefixes", "Ipv4Prefix"},
      {"NetworkInterfaces.Ipv6Prefixes", "Ipv6Prefix"},
      {"SecondaryInterfaces", "SecondaryInterface"},
      {"SecondaryInterfaces.PrivateIpAddresses", "PrivateIpAddress"},
      {"SecurityGroupIds", "SecurityGroupId"},
      {"SecurityGroups", "SecurityGroup"},
      {"TagSpecifications", "TagSpecification"},
      {"TagSpecifications.Tags", "Tag"},
  };
  return names;
}

std::string dotted(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + "." + name;
}

// boto3 refuses these too. Let through, "TagSpecification" would collide with our mark.
Result<> check_argument_name(const std::string& parent, const std::string& name) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0; };
  if (name.empty() || name[0] < 'A' || name[0] > 'Z' || !std::ranges::all_of(name, plain)) {
    return fail("\"{}\" is not an argument of RunInstances; spell it as boto3 does, as in ImageId",
                one_line(dotted(parent, name), 80));
  }
  for (const auto& [path, wire] : wire_names()) {
    const auto dot = path.rfind('.');
    if (wire == name && parent == (dot == std::string::npos ? "" : path.substr(0, dot))) {
      return fail("{} is not an argument of RunInstances; write {}", dotted(parent, name), path);
    }
  }
  return {};
}

Result<std::string> timestamp_text(const Json& value) {
  if (value.is_number_integer()) return format_time(from_epoch(value.get<std::int64_t>()));
  const auto text = value.is_string() ? value.get<std::string>() : "";
  // As in boto3, a time with no offset is UTC, and a date alone is its midnight.
  for (const char* rest : {"", "Z", "T00:00:00Z"}) {
    if (const auto time = parse_time(text + rest)) return format_time(*time);
  }
  return fail("ValidUntil must be a time such as 2027-01-01T00:00:00Z");
}

Result<std::string> scalar_text(const Json& value, const std::string& path) {
  if (path.ends_with("SpotOptions.ValidUntil")) return timestamp_text(value);
  if (value.is_string()) {
    return path == "UserData" ? base64(value.get<std::string>()) : value.get<std::string>();
  }
  if (value.is_boolean() || value.is_number_integer()) return value.dump();
  return fail("{} must be text, a whole number, true or false", path);
}

Result<> flatten(const Json& value, const std::string& path, const std::string& wire,
                 FormFields& fields) {
  if (value.is_object()) {
    for (const auto& [name, member] : value.items()) {
      if (auto named = check_argument_name(path, name); !named) return named;
      const auto inner = dotted(path, name);
      const auto renamed = wire_names().find(inner);
      const auto& wire_name = renamed == wire_names().end() ? name : renamed->second;
      if (auto done = flatten(member, inner, dotted(wire, wire_name), fields); !done) return done;
    }
  } else if (value.is_array()) {
    for (std::size_t i = 0; i < value.size(); ++i) {
      const auto position = dotted(wire, std::to_string(i + 1));
      if (auto done = flatten(value[i], path, position, fields); !done) return done;
    }
  } else {
    auto text = scalar_text(value, path);
    if (!text) return tl::unexpected(text.error());
    fields.emplace_back(wire, std::move(*text));
  }
  return {};
}

}  // namespace

Result<FormFields> run_instances_parameters(const Json& arguments) {
  FormFields fields;
  return flatten(arguments, "", "", fields).map([&] { return std::move(fields); });
}

}  // namespace capacity::ec2
