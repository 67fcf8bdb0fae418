capacity_library(core_base fmt::fmt tl::expected)
