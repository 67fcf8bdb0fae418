capacity_library(core_reconcile core_base date::date-tz)
