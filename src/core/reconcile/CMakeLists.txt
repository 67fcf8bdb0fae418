capacity_library(core_reconcile core_base core_billing date::date-tz)
