capacity_library(node_service api_client core_slurm_conf spool Threads::Threads ${CMAKE_DL_LIBS})
