capacity_plugin(spank_capacity placement system spool)
