// The twin of windows.py. The windows come zeroed, and those past the last stay so.

__device__ float* voxel_of(float* inputs, int window, int slice, int row, int column) {
    return inputs + ((window * windows::SLICES + slice) * (windows::SIDE + 1) + row) * windows::SIDE + column;
}

KERNEL spread_points(const Shown* shown, const Point* flat, Window* all, float* inputs) {
    using namespace windows;
    FOR_EACH(i, shown->points) {
        Point p = flat[i];
        for (int j = 0; j < shown->windows; j++) {
            Window& w = all[j];
            float dx = p.x - w.center[0], dy = p.y - w.center[1];
            float depth = (dx * w.away[0] + dy * w.away[1]) / w.extent_m[0];
            float across = (dx * w.across[0] + dy * w.across[1]) / w.extent_m[1];
            float up = (p.z - FLOOR_M) / (w.extent_m[2] - FLOOR_M);
            if (!(fabsf(depth) < 1 && fabsf(across) < 1 && 0 < up && up < 1)) continue;
            if (fabsf(depth) < CORE && fabsf(across) < CORE && up > CORE_BOTTOM) atomicAdd(&w.core_points, 1);
            float level = (1.5f * depth / (fabsf(depth) + 0.5f) + 1) * (SLICES - 1) / 2;
            float row = up * SIDE - 0.5f, column = (across + 1) * SIDE / 2 - 0.5f;
            for (int corner = 0; corner < 8; corner++) {
                int k = floorf(level) + corner / 4, r = floorf(row) + corner / 2 % 2, c = floorf(column) + corner % 2;
                if (k < 0 || k >= SLICES || r < 0 || r >= SIDE || c < 0 || c >= SIDE) continue;
                float weight = (1 - fabsf(k - level)) * (1 - fabsf(r - row)) * (1 - fabsf(c - column));
                atomicAdd(voxel_of(inputs, j, k, r, c), weight);
            }
        }
    }
}

KERNEL finish_windows(const Shown* shown, const Window* all, float* inputs) {
    using namespace windows;
    FOR_EACH(i, shown->windows * SIDE * SIDE) {
        int j = i / (SIDE * SIDE), r = i / SIDE % SIDE, c = i % SIDE;
        float total = 0;
        for (int k = 0; k < SLICES; k++) total += *voxel_of(inputs, j, k, r, c);
        for (int k = 0; k < SLICES; k++) *voxel_of(inputs, j, k, r, c) /= fmaxf(total, FULL_PIXEL);
        if (r > 0 || c >= DESCRIBING) continue;
        float core = log1pf(min(all[j].core_points, MAX_CORE_POINTS)) / 4;
        *voxel_of(inputs, j, 0, SIDE, c) = c < DESCRIBING - 1 ? all[j].described[c] : core;
    }
}
