capacity_test(replay_test replay config cloud_kinds)

# Spot comes after 20 hours. Greedy is on demand for good by then, and we must pay under half.
find_program(PYTHON python3)
if(PYTHON)
  add_test(NAME CompareSpot.WeBeatUniformProgressWhenSpotComesLate
           COMMAND ${PYTHON} ${CMAKE_SOURCE_DIR}/scripts/compare-spot.py
                   ${CMAKE_CURRENT_SOURCE_DIR}/late-spot.csv --scapacity $<TARGET_FILE:scapacity>)
  set_tests_properties(
    CompareSpot.WeBeatUniformProgressWhenSpotComesLate
    PROPERTIES LABELS script PASS_REGULAR_EXPRESSION
               "alone . 100.0% . 56.0% . 37.9% . 4[0-9].[0-9]% . [0-9]+% . 2.0 . 0 ")

  # auto keeps the one dear job on the site, and sends the cheap ones away.
  set(compare ${PYTHON} ${CMAKE_SOURCE_DIR}/scripts/compare-bursting.py --scapacity
              $<TARGET_FILE:scapacity>)
  add_test(NAME CompareBursting.ItPassesWhenAutoBuysLess
           COMMAND ${compare} ${CMAKE_CURRENT_SOURCE_DIR}/one-dear-job.csv 8)
  # Every job is too large for the site, so no policy is better than another.
  add_test(NAME CompareBursting.ItMissesWhenAutoBuysAsMuch
           COMMAND ${compare} ${CMAKE_CURRENT_SOURCE_DIR}/one-dear-job.csv 1)
  set_tests_properties(CompareBursting.ItPassesWhenAutoBuysLess PROPERTIES LABELS script)
  set_tests_properties(CompareBursting.ItMissesWhenAutoBuysAsMuch
                       PROPERTIES LABELS script PASS_REGULAR_EXPRESSION "1.00 . 0.50 . MISSED")
endif()
