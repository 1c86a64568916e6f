# cli/report/web/NAME.SUFFIX becomes kf_web_NAME_SUFFIX; cli/report/document.c says which page has it.
file(GLOB web_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cli/report/web/*.js
     ${PROJECT_SOURCE_DIR}/cli/report/web/*.css)
foreach(web_file IN LISTS web_files)
  get_filename_component(web_name ${web_file} NAME)
  string(MAKE_C_IDENTIFIER kf_web_${web_name} web_symbol)
  kf_embed(cli ${web_symbol} ${web_file})
endforeach()
