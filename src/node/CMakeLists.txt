capacity_library(node_service api_client spool Threads::Threads ${CMAKE_DL_LIBS})
