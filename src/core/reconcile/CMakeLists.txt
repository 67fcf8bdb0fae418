capacity_library(core_reconcile core_base core_billing core_placement date::date-tz)
