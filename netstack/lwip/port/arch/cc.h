// What lwIP asks of its host. This is C as well as C++.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif
uint32_t cordon_lwip_random(void);  // NOLINT(modernize-redundant-void-arg)
__attribute__((noreturn)) void cordon_lwip_fail(const char* message, const char* file, int line);
#ifdef __cplusplus
}
#endif

#define LWIP_PLATFORM_ASSERT(message) cordon_lwip_fail(message, __FILE__, __LINE__)
#define LWIP_PLATFORM_DIAG(arguments)
#define LWIP_DONT_PROVIDE_BYTEORDER_FUNCTIONS
#define lwip_htons(number) __builtin_bswap16(number)
#define lwip_htonl(number) __builtin_bswap32(number)
