kf_embed(analysis kf_aten_schemas ${PROJECT_SOURCE_DIR}/analysis/model/schemas.txt)
target_link_libraries(kf_analysis PUBLIC zlib)
# Named once more, after libssh2: a static libz serves only the archives that come before it.
target_link_libraries(kf_cli PUBLIC $<TARGET_PROPERTY:zlib,INTERFACE_LINK_LIBRARIES>)
