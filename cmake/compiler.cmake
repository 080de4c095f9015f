# Warnings, hardening and sanitizers.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")

# Designated initializers leave fields to their defaults on purpose.
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wno-missing-field-initializers
                    -fstack-protector-strong -ffunction-sections -fdata-sections)
# g++ 12 takes the payload of an empty std::optional for an uninitialized value.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
add_link_options(LINKER:--as-needed,--gc-sections,-z,relro,-z,now)
if(VERBSCOPE_WERROR)
  add_compile_options(-Werror)
endif()

if(VERBSCOPE_FUZZ)
  set(VERBSCOPE_SANITIZE address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(VERBSCOPE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1 -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=${VERBSCOPE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${VERBSCOPE_SANITIZE})
  # The sanitizers of g++ 12 and clang 14 cannot cope with the wider address randomization of newer kernels.
  set(sanitizer_launcher setarch --addr-no-randomize)
endif()
set(CMAKE_C_FLAGS_RELEASE ${CMAKE_CXX_FLAGS_RELEASE})
