// c-ares can turn the names of services into ports and back. Cordon never asks it to, but the C
// library's functions for that would load the host's NSS modules into a static binary. The linker
// sends c-ares here instead, where there are no services.
#include <netdb.h>

extern "C" {

servent* __wrap_getservbyname(const char* /*name*/, const char* /*protocol*/) { return nullptr; }

int __wrap_getservbyname_r(const char* /*name*/, const char* /*protocol*/, servent* /*entry*/,
                           char* /*buffer*/, size_t /*size*/, servent** found) {
  *found = nullptr;
  return 0;
}

int __wrap_getservbyport_r(int /*port*/, const char* /*protocol*/, servent* /*entry*/,
                           char* /*buffer*/, size_t /*size*/, servent** found) {
  *found = nullptr;
  return 0;
}

}  // extern "C"
