// The twins of `propose` in bev.py, and of `nms`.

// 0 for a peak that is too weak.
__device__ float peak_score(const float* output, int i) {
    const float* peak = output + i * layouts::FUSION_COLUMNS;
    float score = sqrtf(peak[1] * clamp(peak[2 + layouts::CLASSES + bev::QUALITY], 0, 1));
    return score >= bev::WEAKEST_PROPOSAL ? score : 0;
}

// Best first.
KERNEL read_peaks(const float* output, int side, Proposal* ranked) {
    using namespace bev;
    FOR_EACH(i, PEAKS) {
        const float *peak = output + i * layouts::FUSION_COLUMNS, *code = peak + 2 + layouts::CLASSES;
        Proposal p;
        p.score = peak_score(output, i);
        int across = side / cells::STRIDE, cell[] = {(int)peak[0] / across, (int)peak[0] % across};
        for (int k = 0; k < 2; k++) {
            p.center[k] = (cell[k] + 0.5f) * OUTPUT_CELL_M - side * pillars::CELL_M / 2 + code[OFFSET + k];
            p.forward[k] = code[FORWARD + k];
        }
        p.center[2] = code[HEIGHT];
        for (int k = 0; k < 3; k++) p.size[k] = expf(clamp(code[LOG_SIZE + k], LOG_SIZE_LIMITS[0], LOG_SIZE_LIMITS[1]));
        for (int k = 0; k < layouts::CLASSES; k++) p.class_scores[k] = peak[2 + k];
        p.yaw = atan2f(code[DOUBLE_YAW], code[DOUBLE_YAW + 1]) / 2;
        p.cos = cosf(p.yaw), p.sin = sinf(p.yaw);
        p.signs[0] = -p.center[0] * p.cos - p.center[1] * p.sin >= 0 ? 1 : -1;
        p.signs[1] = p.center[0] * p.sin - p.center[1] * p.cos >= 0 ? 1 : -1;
        int rank = 0;
        for (int j = 0; j < PEAKS; j++) {
            float other = peak_score(output, j);
            rank += other > p.score || (other == p.score && j < i);
        }
        ranked[rank] = p;
    }
}

// A point in a proposal's own axes.
__device__ Point seen_from(const Proposal& p, Point point) {
    float dx = point.x - p.center[0], dy = point.y - p.center[1];
    return {dx * p.cos + dy * p.sin, dy * p.cos - dx * p.sin, point.z};
}

// The integral of clamp(y, -limit, limit) from 0.
__device__ float under_clamp(float y, float limit) {
    return fabsf(y) < limit ? y * y / 2 : limit * (fabsf(y) - limit / 2);
}

// Pressing b's outline into a's rectangle leaves the outline of what they share, and its area is the integral of y dx.
__device__ float shared_area(const Proposal& a, const Proposal& b) {
    Point corners[4];
    for (int k = 0; k < 4; k++) {
        float x = (k == 0 || k == 3 ? 0.5f : -0.5f) * b.size[0], y = (k < 2 ? 0.5f : -0.5f) * b.size[1];
        corners[k] = seen_from(a, {b.center[0] + x * b.cos - y * b.sin, b.center[1] + x * b.sin + y * b.cos, 0});
    }
    float area = 0, long_half = a.size[0] / 2, wide_half = a.size[1] / 2;
    for (int k = 0; k < 4; k++) {
        Point from = corners[k], to = corners[(k + 1) % 4];
        float x0 = clamp(from.x, -long_half, long_half), x1 = clamp(to.x, -long_half, long_half);
        if (x0 == x1) continue;
        float y0 = mix(from.y, to.y, (x0 - from.x) / (to.x - from.x));
        float y1 = mix(from.y, to.y, (x1 - from.x) / (to.x - from.x));
        bool level = fabsf(y1 - y0) < 0.01f;  // where the quotient would lose its digits
        area += (x1 - x0) * (level ? clamp((y0 + y1) / 2, -wide_half, wide_half)
                                   : (under_clamp(y1, wide_half) - under_clamp(y0, wide_half)) / (y1 - y0));
    }
    return fabsf(area);
}

// In words of zeros, sets for each proposal the bits of the better ones that would hide it.
KERNEL find_overlaps(const Proposal* ranked, unsigned* overlaps) {
    FOR_EACH(pair, bev::PEAKS * bev::PEAKS) {
        int i = pair / bev::PEAKS, j = pair % bev::PEAKS;
        const Proposal &a = ranked[i], &b = ranked[j];
        if (j >= i || a.score == 0) continue;
        if (shared_area(a, b) > bev::PROPOSAL_OVERLAP * fminf(a.size[0] * a.size[1], b.size[0] * b.size[1]))
            atomicOr(overlaps + i * layouts::WORDS + j / 32, 1u << j % 32);
    }
}

KERNEL keep_proposals(const Proposal* ranked, const unsigned* overlaps, Proposal* proposals, int* count) {
    FOR_EACH(alone, 1) {
        unsigned kept[layouts::WORDS] = {};
        int n = 0;
        for (int i = 0; i < bev::PEAKS && ranked[i].score > 0; i++) {
            unsigned hidden = 0;
            for (int k = 0; k < layouts::WORDS; k++) hidden |= kept[k] & overlaps[i * layouts::WORDS + k];
            if (!hidden) kept[i / 32] |= 1u << i % 32, proposals[n++] = ranked[i];
        }
        *count = n;
    }
}
