capacity_library(base fmt::fmt tl::expected)
