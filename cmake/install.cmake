# What `cmake --install` puts where. Each component is one Debian package. The programs find each
# other and the plugins from where they lie, so the folders under the prefix are fixed.

add_custom_target(programs)
add_custom_target(manuals ALL)

function(install_targets component)
  add_dependencies(programs ${ARGN})
  # This keeps the path to a libslurm under another prefix.
  set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${ARGN} RUNTIME DESTINATION bin COMPONENT ${component}
                          LIBRARY DESTINATION lib/slurm-capacity COMPONENT ${component})
endfunction()

# A program that calls add_manual(), with its man page and completion.
function(install_command component name section)
  install_targets(${component} ${name})
  set(page ${CMAKE_BINARY_DIR}/manuals/${name}.${section})
  set(completion ${CMAKE_BINARY_DIR}/manuals/${name})
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/manuals)
  add_custom_command(OUTPUT ${page} ${completion} DEPENDS ${name}
                     COMMAND ${name} --print-man-page ${section} > ${page}
                     COMMAND ${name} --print-completion > ${completion})
  target_sources(manuals PRIVATE ${page})
  install(FILES ${page} DESTINATION share/man/man${section} COMPONENT ${component})
  install(FILES ${completion} DESTINATION share/bash-completion/completions COMPONENT ${component})
endfunction()

# A unit names its program by the prefix, which `cmake --install --prefix` gives only then.
function(install_unit component name)
  set(unit ${CMAKE_BINARY_DIR}/units/${name}.service)
  install(CODE "get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
                set(slurm_prefix \"${SLURM_PREFIX}\")
                configure_file(\"${CMAKE_SOURCE_DIR}/etc/systemd/${name}.service.in\" \"${unit}\" @ONLY)
                file(REMOVE \"\$ENV{DESTDIR}\${prefix}/lib/systemd/system/${name}.service\")"
          COMPONENT ${component})
  install(FILES ${unit} DESTINATION lib/systemd/system COMPONENT ${component})
endfunction()

install_command(sbill sbill 1)

install_command(client scapacity 1)
install_targets(client spank_capacity)
install_unit(client scapacity-hosts)
install(FILES etc/sysusers.conf DESTINATION lib/sysusers.d RENAME slurm-capacity.conf
        COMPONENT client)

install_targets(controller job_submit_capacity capacity-gate-helper capacity-resume capacity-suspend)
install(PROGRAMS src/hooks/capacity-gate etc/capacity-make-image DESTINATION bin COMPONENT controller)

install_command(broker capacityd 8)
install_unit(broker capacityd)
install(DIRECTORY etc/ DESTINATION share/slurm-capacity COMPONENT broker
        FILES_MATCHING PATTERN *.toml PATTERN *.yml PATTERN systemd EXCLUDE)

install_unit(node scapacity-node)
install_unit(node scapacity-site-node)
install(PROGRAMS etc/capacity-prepare-image DESTINATION bin COMPONENT node)

install_command(sandbox capacity-sandbox 1)
install_targets(sandbox sandbox_loopback sandbox_nvml)
install(PROGRAMS sandbox/cluster/capacity-demo DESTINATION bin COMPONENT sandbox)
install(PROGRAMS scripts/demo DESTINATION share/slurm-capacity COMPONENT sandbox)
install(FILES scripts/sandbox.sh DESTINATION share/slurm-capacity COMPONENT sandbox)

install(DIRECTORY docs DESTINATION share/doc/slurm-capacity COMPONENT doc)
install(FILES README.md DESTINATION share/doc/slurm-capacity COMPONENT doc OPTIONAL)

# The packages pin the release that the plugins are compiled for, so read it where they do.
set(header ${SLURM_INCLUDE_DIR}/slurm/slurm_version.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} line REGEX "define SLURM_VERSION_NUMBER")
string(REGEX MATCH "0x[0-9a-fA-F]+" number "${line}")
math(EXPR major "${number} >> 16")
math(EXPR minor "100 + (${number} >> 8 & 255)")
math(EXPR micro "${number} & 255")
string(SUBSTRING ${minor} 1 2 minor)
file(WRITE ${CMAKE_BINARY_DIR}/slurm-release "${major}.${minor}.${micro}\n")
