// What a direct step of vilar would cost in other designs, with no draws and no samples.
// It is written for aarch64, and each design takes the same steps in 16 lanes.
//
//     cc -O2 -ffp-contract=off -mcpu=native benchmarks/designs/vilar.c -lm -o vilar && ./vilar

#include <arm_neon.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LANES = 16, STEPS = 64, SPECIES = 9, CHANNELS = 16, NONE = -1 };

#define UNROLLED(index, end) _Pragma("GCC unroll 16") for (int index = 0; index < end; index++)
#define INLINE static inline __attribute__((always_inline))

static const double RATES[] = {1, 1, 50, 100, 50, .01, 500, 50, 50, 5, 2, 1, 10, .5, 1, .2};
static const int FIRST[] = {0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 8, 4, 5, 6, 7};
static const int SECOND[] = {6, 6, -1, -1, -1, -1, -1, -1, -1, -1, 7, -1, -1, -1, -1, -1};
static const signed char CHANGES[CHANNELS][SPECIES] = {
    {-1, 0, 1, 0, 0, 0, -1},       {0, -1, 0, 1, 0, 0, -1},      {1, 0, -1, 0, 0, 0, 1},
    {0, 1, 0, -1, 0, 0, 1},        {0, 0, 0, 0, 1},              {0, 0, 0, 0, 0, 1},
    {0, 0, 0, 0, 1},               {0, 0, 0, 0, 0, 1},           {0, 0, 0, 0, 0, 0, 1},
    {0, 0, 0, 0, 0, 0, 0, 1},      {0, 0, 0, 0, 0, 0, -1, -1, 1}, {0, 0, 0, 0, 0, 0, 0, 1, -1},
    {0, 0, 0, 0, -1},              {0, 0, 0, 0, 0, -1},          {0, 0, 0, 0, 0, 0, -1},
    {0, 0, 0, 0, 0, 0, 0, -1},
};

double waits[STEPS][LANES], picks[STEPS][LANES], clocks[STEPS + 1][LANES], rates[CHANNELS][LANES];
double counts[STEPS + 1][SPECIES][LANES];
int narrow_counts[STEPS + 1][SPECIES][LANES];
signed char changes_of_species[SPECIES][CHANNELS];
unsigned long chosen[STEPS][LANES];

// Fill in the running sums of two lanes, move their clocks, and return their targets.
INLINE float64x2_t add_up(int step, int lane, const float64x2_t *x, float64x2_t *sums) {
    UNROLLED(channel, CHANNELS) {
        float64x2_t rate = vld1q_f64(&rates[channel][lane]) * x[FIRST[channel]];
        if (SECOND[channel] != NONE) rate *= x[SECOND[channel]];
        sums[channel] = channel ? sums[channel - 1] + rate : rate;
    }
    float64x2_t total = sums[CHANNELS - 1];
    float64x2_t wait = vld1q_f64(&waits[step][lane]) / total;
    vst1q_f64(&clocks[step + 1][lane], vld1q_f64(&clocks[step][lane]) + wait);
    return vld1q_f64(&picks[step][lane]) * total;
}

INLINE uint64x2_t by_counting(float64x2_t *sums, float64x2_t target) {
    uint64x2_t channel = vdupq_n_u64(0);
    UNROLLED(n, CHANNELS - 1) channel -= vcleq_f64(sums[n], target);
    return channel;
}

INLINE uint64x2_t by_bisection(float64x2_t *sums, float64x2_t target) {
    uint64x2_t channel = vdupq_n_u64(0);
    UNROLLED(level, 4) {
        int half = 8 >> level;
        uint64x2_t is_past = vcleq_f64(sums[half - 1], target);
        UNROLLED(n, 7) if (n < half - 1) sums[n] = vbslq_f64(is_past, sums[n + half], sums[n]);
        channel = vbslq_u64(vdupq_n_u64(half), is_past, channel);
    }
    return channel;
}

// Today's design: a select wherever a species' change differs from that of the channel before.
static void with_selects(void) {
    for (int step = 0; step < STEPS; step++)
        for (int lane = 0; lane < LANES; lane += 2) {
            float64x2_t x[SPECIES], sums[CHANNELS];
            UNROLLED(species, SPECIES) x[species] = vld1q_f64(&counts[step][species][lane]);
            float64x2_t target = add_up(step, lane, x, sums);
            UNROLLED(species, SPECIES) {
                float64x2_t change = vdupq_n_f64(CHANGES[0][species]);
                UNROLLED(n, CHANNELS - 1) if (CHANGES[n + 1][species] != CHANGES[n][species]) {
                    float64x2_t later = vdupq_n_f64(CHANGES[n + 1][species]);
                    change = vbslq_f64(vcleq_f64(sums[n], target), later, change);
                }
                vst1q_f64(&counts[step + 1][species][lane], x[species] + change);
            }
        }
}

// Counts of 32 bits, whose changes are looked up as bytes, four lanes at once.
INLINE void with_narrow_counts(int bisects) {
    for (int step = 0; step < STEPS; step++)
        for (int first = 0; first < LANES; first += 4) {
            uint32x4_t pairs[2];
            UNROLLED(pair, 2) {
                int lane = first + 2 * pair;
                float64x2_t x[SPECIES], sums[CHANNELS];
                UNROLLED(species, SPECIES) {
                    int32x2_t narrow = vld1_s32(&narrow_counts[step][species][lane]);
                    x[species] = vcvtq_f64_s64(vmovl_s32(narrow));
                }
                float64x2_t target = add_up(step, lane, x, sums);
                uint64x2_t channel = bisects ? by_bisection(sums, target) : by_counting(sums, target);
                pairs[pair] = (uint32x4_t)channel;
            }
            uint8x16_t in_top_bytes = (uint8x16_t)vshlq_n_u32(vuzp1q_u32(pairs[0], pairs[1]), 24);
            UNROLLED(species, SPECIES) {
                int8x16_t change = vqtbl1q_s8(vld1q_s8(changes_of_species[species]), in_top_bytes);
                int32x4_t before = vld1q_s32(&narrow_counts[step][species][first]);
                int32x4_t after = vsraq_n_s32(before, (int32x4_t)change, 24);
                vst1q_s32(&narrow_counts[step + 1][species][first], after);
            }
        }
}

static void narrow_and_counting(void) { with_narrow_counts(0); }
static void narrow_and_bisecting(void) { with_narrow_counts(1); }

// The rates, the clock and the choice alone. It reads the counts that the first design has left.
static void with_no_changes(void) {
    for (int step = 0; step < STEPS; step++)
        for (int lane = 0; lane < LANES; lane += 2) {
            float64x2_t x[SPECIES], sums[CHANNELS];
            UNROLLED(species, SPECIES) x[species] = vld1q_f64(&counts[step][species][lane]);
            float64x2_t target = add_up(step, lane, x, sums);
            vst1q_u64(&chosen[step][lane], by_counting(sums, target));
        }
}

static void report(const char *name, void (*volatile design)(void)) {
    double least = INFINITY;
    for (int trial = 0; trial < 5; trial++) {
        clock_t start = clock();
        for (int block = 0; block < 5000; block++) design();
        least = fmin(least, 1e9 * (clock() - start) / CLOCKS_PER_SEC / (5000 * STEPS * LANES));
    }
    printf("%s: %.1f ns an event\n", name, least);
}

int main(void) {
    const int start[SPECIES] = {1, 1, 0, 0, 30, 20, 300, 5, 400};
    for (int lane = 0; lane < LANES; lane++) {
        for (int channel = 0; channel < CHANNELS; channel++) rates[channel][lane] = RATES[channel];
        for (int species = 0; species < SPECIES; species++)
            counts[0][species][lane] = narrow_counts[0][species][lane] = start[species];
        for (int step = 0; step < STEPS; step++) {
            waits[step][lane] = -log(1 - drand48());
            picks[step][lane] = drand48();
        }
    }
    for (int species = 0; species < SPECIES; species++)
        for (int channel = 0; channel < CHANNELS; channel++)
            changes_of_species[species][channel] = CHANGES[channel][species];
    report("counts as floats, changed by selects", with_selects);
    report("narrow counts", narrow_and_counting);
    report("narrow counts, and a choice by bisection", narrow_and_bisecting);
    report("no change of the counts at all", with_no_changes);
    for (int species = 0; species < SPECIES; species++)
        for (int lane = 0; lane < LANES; lane++)
            if (counts[STEPS][species][lane] != narrow_counts[STEPS][species][lane]) {
                puts("the designs took different steps");
                return 1;
            }
    return 0;
}
