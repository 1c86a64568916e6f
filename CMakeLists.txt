cmake_minimum_required(VERSION 3.21)
project(kfleet VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "What an operation runs, and how fast, across a GPU fleet")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(COMPARE EQUAL "${CMAKE_BUILD_TYPE}" Release is_release)
option(KFLEET_PORTABLE "Link every library but glibc statically" ${is_release})
option(KFLEET_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(KFLEET_WERROR "Make warnings errors" OFF)
option(KFLEET_TESTS "Build the C tests and benchmarks" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -D_FORTIFY_SOURCE=2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE KF_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat-security -fstack-protector-strong -ffunction-sections -fdata-sections)
if(KFLEET_WERROR)
  add_compile_options(-Werror)
endif()
if(KFLEET_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
include(cmake/libraries.cmake)
include(cmake/layers.cmake)

kf_layer(common LIBRARIES sodium yaml)
kf_layer(proto USES common LIBRARIES msgpack jansson zmq event)
kf_layer(analysis USES proto)
kf_layer(agent USES analysis LIBRARIES ${CMAKE_DL_LIBS})
kf_layer(coordinator/store USES proto LIBRARIES sqlite)
kf_layer(coordinator USES store LIBRARIES evhttp)
kf_layer(cli USES agent coordinator LIBRARIES ssh2 crypto)

kf_embed(analysis kf_builtin_peaks ${PROJECT_SOURCE_DIR}/configs/peaks.yaml)
kf_embed(cli kf_completion_script ${PROJECT_SOURCE_DIR}/cli/shell/completion.sh)
kf_embed(cli kf_agent_unit ${PROJECT_SOURCE_DIR}/systemd/kfleet-agent.service)
kf_embed(cli kf_sysusers ${PROJECT_SOURCE_DIR}/systemd/kfleet.sysusers)
kf_embed(cli kf_host_script ${PROJECT_SOURCE_DIR}/cli/deploy/host.sh)
kf_embed(cli kf_keeper_script ${PROJECT_SOURCE_DIR}/cli/deploy/keeper.sh)
file(GLOB embeds CONFIGURE_DEPENDS cmake/embed-*.cmake)
foreach(embed IN LISTS embeds)
  include(${embed})
endforeach()
kf_embed_python(agent kf_worker_zip ${PROJECT_SOURCE_DIR}/agent/worker)

add_executable(kfleet cli/main.c)
# Whole, so that two layers that define one name fail the link rather than call the wrong one.
target_link_libraries(kfleet PRIVATE -Wl,--whole-archive kf_cli kf_coordinator kf_store kf_agent
                      kf_analysis kf_proto kf_common -Wl,--no-whole-archive)
target_link_options(kfleet PRIVATE -Wl,--gc-sections -Wl,--build-id $<$<CONFIG:Release>:-s>)

include(cmake/package.cmake)

if(KFLEET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
