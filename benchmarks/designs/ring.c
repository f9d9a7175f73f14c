// The rejection method on ring_1000, with and without a branch on a count leaving its interval.
// It knows that the model is a ring and has a cheap generator, so only its ratio carries over.
//
//     cc -O2 benchmarks/designs/ring.c -lm -o ring && ./ring

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { SIZE = 1000, LEVELS = 20, MOST_COUNT = 256, HINTS = 256, EVENTS = 3000000 };

#define INLINE static inline __attribute__((always_inline))

static int counts[SIZE], highs[SIZE];  // the top of each count's interval bounds its rate
static int levels[SIZE], places[SIZE], members[LEVELS][SIZE + 1], sizes[LEVELS];
static int high_for[MOST_COUNT], level_for[MOST_COUNT], hints[HINTS];
static double ceilings[LEVELS], inverses[LEVELS];
static double edges[LEVELS + 1];  // a level's share runs from its next edge up to its own
static uint64_t state = 1;
double model_time;

INLINE double uniform(void) {
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state >> 11) * 0x1p-53;
}

INLINE void add_up(void) {
    double total = 0;
    for (int level = LEVELS - 1; level >= 0; level--) {
        total += ceilings[level] * sizes[level];
        edges[level] = total;
    }
}

INLINE void join(int channel) {
    int level = levels[channel] = level_for[highs[channel]];
    places[channel] = sizes[level];
    members[level][sizes[level]++] = channel;
}

INLINE void regroup(int channel) {
    int level = levels[channel];
    int last = members[level][--sizes[level]];
    members[level][places[channel]] = last;
    places[last] = places[channel];
    join(channel);
    add_up();
}

INLINE void refit(int channel) {
    highs[channel] = high_for[counts[channel]];
    if (level_for[highs[channel]] != levels[channel]) regroup(channel);
}

// Return the channel of the next candidate, and set the count that it needs to be accepted.
INLINE int pick_channel(double *needed) {
    double pick = uniform();
    double target = pick * edges[0];
    int level = hints[(int)(pick * HINTS)];
    if (target < edges[level + 1] || target >= edges[level]) {
        level = LEVELS - 1;
        while (target >= edges[level]) level--;
        hints[(int)(pick * HINTS)] = level;
    }
    double position = (target - edges[level + 1]) * inverses[level];
    int place = position;
    *needed = (position - place) * ceilings[level];
    return members[level][place < sizes[level] ? place : sizes[level] - 1];
}

INLINE double nanoseconds_per_event(int branches) {
    memset(sizes, 0, sizeof sizes);
    for (int channel = 0; channel < SIZE; channel++) {
        counts[channel] = 10;
        highs[channel] = high_for[10];
        join(channel);
    }
    add_up();
    clock_t start = clock();
    for (int events = 0; events < EVENTS;) {
        double needed;
        model_time += uniform() / edges[0];
        int channel = pick_channel(&needed);
        if (!(needed < counts[channel])) {  // a stale interval is narrowed after about six of these
            if (counts[channel] + 4 < highs[channel] && (state >> 20) % 6 == 0) refit(channel);
            continue;
        }
        int next = channel + 1 == SIZE ? 0 : channel + 1;
        counts[channel]--;
        counts[next]++;
        events++;
        if (!branches) {
            highs[next] = counts[next] > highs[next] ? high_for[counts[next]] : highs[next];
            regroup(next);
        } else if (counts[next] > highs[next]) {
            refit(next);
        }
    }
    return 1e9 * (clock() - start) / CLOCKS_PER_SEC / EVENTS;
}

int main(void) {
    for (int level = 0; level < LEVELS; level++) {
        ceilings[level] = ldexp(1 + level % 4 / 4.0, level / 4 + 1);
        inverses[level] = 1 / ceilings[level];
    }
    for (int count = 0; count < MOST_COUNT; count++) {
        high_for[count] = count + (int)fmax(0.1 * count, fmin(0.5 * count, 2));
        while (level_for[count] < LEVELS - 1 && ceilings[level_for[count]] < count) level_for[count]++;
    }
    double with_branch = INFINITY, with_none = INFINITY;
    for (int trial = 0; trial < 4; trial++) {
        with_branch = fmin(with_branch, nanoseconds_per_event(1));
        with_none = fmin(with_none, nanoseconds_per_event(0));
    }
    printf("with a branch: %.1f ns an event\nwith none: %.1f ns an event\n", with_branch, with_none);
    return 0;
}
