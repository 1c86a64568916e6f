# CPack runs this once it has installed into its staging folder.
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/stage.sh ${CPACK_TEMPORARY_DIRECTORY}/usr
                        ${CPACK_KFLEET_MAP} COMMAND_ERROR_IS_FATAL ANY)
