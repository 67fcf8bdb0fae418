add_library(api_credential STATIC credential.cpp)
target_link_libraries(api_credential PUBLIC system PRIVATE PkgConfig::munge OpenSSL::Crypto)

foreach(side client server)
  add_library(api_${side} STATIC ${side}.cpp)
  target_link_libraries(api_${side} PUBLIC api_credential nlohmann_json::nlohmann_json
                                    PRIVATE Boost::headers Threads::Threads)
  target_compile_definitions(api_${side} PRIVATE BOOST_BEAST_USE_STD_STRING_VIEW
                                                 BOOST_ASIO_DISABLE_CO_AWAIT)
endforeach()
