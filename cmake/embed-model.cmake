kf_embed(analysis kf_aten_schemas ${PROJECT_SOURCE_DIR}/analysis/model/schemas.txt)
target_link_libraries(kf_analysis PUBLIC zlib)
