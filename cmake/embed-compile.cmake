foreach(size simple medium complex)
  kf_embed(cli kf_suite_${size} ${PROJECT_SOURCE_DIR}/cli/plan/suite/${size}.cu)
endforeach()

# For the demangler. A portable build already has the static library, through ZeroMQ.
if(NOT portable)
  target_link_libraries(kf_analysis PUBLIC -l:libstdc++.so.6)
endif()
