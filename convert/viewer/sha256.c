#include "sha256.h"

#include <string.h>

#define BLOCK 64
#define ROUNDS 64

/* The fractions of the cube roots of the first primes. */
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

static void add_block(uint32_t state[8], const uint8_t *block)
{
    uint32_t schedule[ROUNDS] = {0};
    for (int at = 0; at < BLOCK; at++)
        schedule[at / 4] = schedule[at / 4] << 8 | block[at];
    for (int round = BLOCK / 4; round < ROUNDS; round++) {
        uint32_t early = schedule[round - 15];
        uint32_t late = schedule[round - 2];
        schedule[round] = schedule[round - 16] + (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) +
                          schedule[round - 7] + (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
    }
    uint32_t work[8];
    memcpy(work, state, sizeof work);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t choice = (work[4] & work[5]) ^ (~work[4] & work[6]);
        uint32_t majority = (work[0] & work[1]) ^ (work[0] & work[2]) ^ (work[1] & work[2]);
        uint32_t first = work[7] + (rotate(work[4], 6) ^ rotate(work[4], 11) ^ rotate(work[4], 25)) + choice +
                         round_constants[round] + schedule[round];
        uint32_t second = (rotate(work[0], 2) ^ rotate(work[0], 13) ^ rotate(work[0], 22)) + majority;
        memmove(work + 1, work, 7 * sizeof *work);
        work[4] += first;
        work[0] = first + second;
    }
    for (int index = 0; index < 8; index++)
        state[index] += work[index];
}

void rt_sha256(const uint8_t *bytes, size_t size, uint8_t digest[RT_SHA256_BYTES])
{
    /* The fractions of their square roots. */
    uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    size_t rest = size % BLOCK;
    for (size_t at = 0; at < size - rest; at += BLOCK)
        add_block(state, bytes + at);

    uint8_t tail[2 * BLOCK] = {0};
    size_t tail_size = rest + 1 + sizeof(uint64_t) > BLOCK ? 2 * BLOCK : BLOCK;
    memcpy(tail, bytes + size - rest, rest);
    tail[rest] = 0x80;
    for (size_t at = 0; at < sizeof(uint64_t); at++)
        tail[tail_size - 1 - at] = (uint8_t)((uint64_t)size * 8 >> 8 * at);
    for (size_t at = 0; at < tail_size; at += BLOCK)
        add_block(state, tail + at);
    for (int at = 0; at < RT_SHA256_BYTES; at++)
        digest[at] = (uint8_t)(state[at / 4] >> (24 - 8 * (at % 4)));
}
