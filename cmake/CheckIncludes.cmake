# Fails unless every quoted include in FILES starts with one of the ALLOWED prefixes.

list(JOIN ALLOWED "|" pattern)
foreach(file IN LISTS FILES)
  file(STRINGS ${file} includes REGEX "^#include \"")
  list(FILTER includes EXCLUDE REGEX "^#include \"(${pattern})")
  if(includes)
    message(FATAL_ERROR "${file} reaches outside its layer: ${includes}\nIt may use: ${ALLOWED}")
  endif()
endforeach()
file(TOUCH ${STAMP})
