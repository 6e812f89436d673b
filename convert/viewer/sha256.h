/* SHA-256 (FIPS 180-4), by which a Content-Security-Policy names the one script that may run. */
#ifndef RT_SHA256_H
#define RT_SHA256_H

#include <stddef.h>
#include <stdint.h>

#define RT_SHA256_BYTES 32

void rt_sha256(const uint8_t *bytes, size_t size, uint8_t digest[RT_SHA256_BYTES]);

#endif
