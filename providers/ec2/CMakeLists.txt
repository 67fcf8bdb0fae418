capacity_library(provider_ec2 provider_shared cloud_kinds pugixml::pugixml)
# kind.cpp belongs to cloud_kinds.
get_target_property(sources provider_ec2 SOURCES)
list(FILTER sources EXCLUDE REGEX "/kind\\.cpp$")
set_target_properties(provider_ec2 PROPERTIES SOURCES "${sources}")
