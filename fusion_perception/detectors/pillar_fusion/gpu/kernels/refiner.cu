// The twin of refiner.py. A proposal takes the points with the lowest lots. A histogram of the lots finds a few more
// than are needed, and only those are ranked.

using refiner::MIN_QUALITY, refiner::LOG_RESIZE, refiner::MAX_SUPPORT, refiner::OFF_OBJECT, refiner::PRIME;

__device__ long long mixed(long long voxel) {
    return (voxel * refiner::MIX_A ^ voxel * refiner::MIX_B >> refiner::MIX_SHIFT) % PRIME;
}

// A hash set of voxels, at most half full, with the first point of each. A point outside all voxels gets slot -1.
KERNEL hash_voxels(const Sweep* sweep, const Point* flat, int capacity, unsigned long long* voxels, unsigned* firsts,
                   int* slots) {
    using namespace refiner;
    FOR_EACH(i, sweep->count) {
        Point p = flat[i];
        slots[i] = -1;
        if (!(pillars::LOWEST_M < p.z && p.z < pillars::HIGHEST_M + CONTEXT_M && fabsf(p.x) + fabsf(p.y) < FARTHEST_M))
            continue;
        float side = p.z > GROUND_M ? VOXEL_M : GROUND_VOXEL_M;
        long long x = floorf(p.x / side), y = floorf(p.y / side), z = floorf(p.z / side);
        unsigned long long voxel = (x * X_STEP + y) * Y_STEP + z + FIRST_VOXEL, held;
        int slot = mixed(voxel) % capacity;
        while ((held = atomicCAS(voxels + slot, 0ULL, voxel)) != 0 && held != voxel) slot = (slot + 1) % capacity;
        atomicMin(firsts + slot, (unsigned)i);
        slots[i] = slot;
    }
}

// The lot of each voxel's first point, and -1 for the others.
KERNEL draw_lots(const Sweep* sweep, const unsigned long long* voxels, const unsigned* firsts, const int* slots,
                 float* lots) {
    FOR_EACH(i, sweep->count)
        lots[i] = slots[i] >= 0 && firsts[slots[i]] == (unsigned)i ? mixed(voxels[slots[i]]) / (double)PRIME : -1;
}

// Visits each point near each proposal: first to count them into zeros, and again with `listing` to list the best.
KERNEL gather_points(const Sweep* sweep, const Point* flat, const float* lots, const Proposal* proposals,
                     const int* count, int listing, Around* all_around) {
    FOR_EACH(i, sweep->count) {
        if (lots[i] < 0) continue;
        for (int j = 0; j < *count; j++) {
            const Proposal& box = proposals[j];
            Point p = seen_from(box, flat[i]);
            float outside = fmaxf(fmaxf(fabsf(p.x) - box.size[0] / 2, fabsf(p.y) - box.size[1] / 2),
                                  p.z - box.center[2] - box.size[2] / 2);
            if (!(outside < refiner::CONTEXT_M)) continue;
            bool on_object = outside < refiner::CORE_M && p.z > refiner::GROUND_M;
            float lot = lots[i] * (on_object ? 1 : OFF_OBJECT);
            // The low bins are narrow, so the last one adds few candidates even among millions of points.
            int bin = min((int)(sqrtf(lot / OFF_OBJECT) * layouts::BINS), layouts::BINS - 1);
            Around& around = all_around[j];
            if (!listing) {
                atomicAdd(around.histogram + bin, 1);
                if (on_object) atomicAdd(&around.core, 1);
            } else if (bin <= around.last_bin) {
                int k = atomicAdd(&around.listed, 1);
                if (k < layouts::MAX_CANDIDATES) around.candidates[k] = i, around.lots[k] = lot;
            }
        }
    }
}

KERNEL find_last_bins(const int* count, Around* all_around) {
    FOR_EACH(j, *count) {
        int sum = 0, last = 0;
        for (int bin = 0; bin < layouts::BINS; bin++) {
            if (sum < refiner::POINTS) last = bin;
            sum += all_around[j].histogram[bin];
        }
        all_around[j].count = sum, all_around[j].last_bin = last;
    }
}

// By lot where there are too many, and else in the sweep's order.
KERNEL rank_candidates(const int* count, Around* all_around) {
    FOR_EACH(i, *count * layouts::MAX_CANDIDATES) {
        Around& around = all_around[i / layouts::MAX_CANDIDATES];
        int own = i % layouts::MAX_CANDIDATES, listed = min(around.listed, layouts::MAX_CANDIDATES), rank = 0;
        if (own >= listed) continue;
        for (int k = 0; k < listed; k++) {
            bool by_lot = around.count > refiner::POINTS && around.lots[k] != around.lots[own];
            rank += by_lot ? around.lots[k] < around.lots[own] : around.candidates[k] < around.candidates[own];
        }
        if (rank < refiner::POINTS) around.chosen[rank] = around.candidates[own];
    }
}

__device__ float soft(float value) { return value / (1 + fabsf(value) / 2) - 0.5f; }

// The network always reads a row for every peak. Those past the last proposal are zeros.
KERNEL encode_points(const Point* flat, const Proposal* proposals, const int* count, const Around* all_around,
                     float* inputs) {
    FOR_EACH(i, bev::PEAKS * refiner::POINTS) {
        float *row = inputs + i * refiner::FEATURES, *shared = row + refiner::SHARED;
        for (int k = 0; k < refiner::FEATURES; k++) row[k] = 0;
        if (i / refiner::POINTS >= *count) continue;
        const Proposal& box = proposals[i / refiner::POINTS];
        const Around& around = all_around[i / refiner::POINTS];
        Point sensor = seen_from(box, {0, 0, 0});
        float distance = hypotf(box.center[0], box.center[1]) + 1e-3f;
        for (int k = 0; k < 3; k++) shared[k] = logf(box.size[k]);
        shared[3] = 2 * fabsf(sensor.x) / distance - 1, shared[4] = 2 * fabsf(sensor.y) / distance - 1;
        shared[5] = fminf(distance, 80) / 25 - 1, shared[6] = logf(min(around.core, MAX_SUPPORT) + 1.0f) / 2 - 2;
        if (around.count == 0) continue;

        Point p = seen_from(box, flat[around.chosen[i % refiner::POINTS % around.count]]);
        float x = p.x * box.signs[0], y = p.y * box.signs[1], length = box.size[0], width = box.size[1];
        row[0] = x * fminf(1, 5 / length), row[1] = 1.5f * y, row[2] = 1.5f * (p.z - 0.8f);
        row[3] = soft(2.5f * (length / 2 - x)), row[4] = soft(2.5f * (length / 2 + x));
        row[5] = soft(4 * (width / 2 - y)), row[6] = soft(4 * (width / 2 + y));
        row[7] = soft(4 * (box.center[2] + box.size[2] / 2 - p.z)), row[8] = soft(4 * (p.z - 0.25f));
    }
}

__device__ Point turned_back(const Proposal& p, float x, float y) {
    x *= p.signs[0], y *= p.signs[1];
    return {x * p.cos - y * p.sin, x * p.sin + y * p.cos, 0};
}

KERNEL read_refined(const float* output, const Proposal* proposals, const int* count, const Around* around,
                    Box* refined) {
    using namespace bev;
    FOR_EACH(j, *count) {
        const Proposal& p = proposals[j];
        const float *logits = output + j * layouts::REFINER_COLUMNS, *code = logits + layouts::CLASSES + 1;
        float highest = fmaxf(logits[best_class(logits)], logits[layouts::CLASSES]), some = 0, both[layouts::CLASSES];
        for (int k = 0; k < layouts::CLASSES; k++) {
            float odds = expf(logits[k] - highest);
            some += odds, both[k] = odds * p.class_scores[k];
        }
        float chance = some / (some + expf(logits[layouts::CLASSES] - highest));

        float turn = atan2f(code[DOUBLE_YAW] + refiner::UNTURNED[0], code[DOUBLE_YAW + 1] + refiner::UNTURNED[1]) / 2;
        Point heading = turned_back(p, cosf(turn), sinf(turn)), front = turned_back(p, code[FORWARD], code[FORWARD + 1]);
        float sign = (p.forward[0] + front.x) * heading.x + (p.forward[1] + front.y) * heading.y < 0 ? -1 : 1;
        Point shift = turned_back(p, code[OFFSET] * refiner::LENGTH_TRUST, code[OFFSET + 1]);

        Box& box = refined[j];
        box.center[0] = p.center[0] + shift.x, box.center[1] = p.center[1] + shift.y;
        box.center[2] = p.center[2] + code[HEIGHT];
        for (int k = 0; k < 3; k++) box.size[k] = p.size[k];
        for (int k = 0; k < 3; k++)
            box.size[k] *= expf(clamp(code[LOG_SIZE + k] * (k ? 1 : refiner::LENGTH_TRUST), -LOG_RESIZE, LOG_RESIZE));
        box.yaw = atan2f(sign * heading.y, sign * heading.x);
        box.label = best_class(both), box.support = min(around[j].core, MAX_SUPPORT);
        box.score = powf(p.score * sqrtf(chance * clamp(code[QUALITY], MIN_QUALITY, 1)), refiner::SCORE_POWER);
    }
}
