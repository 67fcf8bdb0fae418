capacity_library(model base date::date-tz)
