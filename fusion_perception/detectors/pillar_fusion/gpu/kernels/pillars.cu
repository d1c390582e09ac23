// The twins of `Ground.flatten`, `make_pillars` and `active_cells`.

// It also moves the radars' returns to the height at which they are painted.
KERNEL flatten(const Sweep* sweep, Point* points, Point* flat) {
    FOR_EACH(i, sweep->total) {
        Point p = moved(sweep->level_from_cloud, points[i]);
        float last = 2 * ground::HALF_CELLS - 1.001f;
        float x = clamp(p.x / ground::CELL_M + ground::HALF_CELLS - 0.5f, 0, last);
        float y = clamp(p.y / ground::CELL_M + ground::HALF_CELLS - 0.5f, 0, last);
        int row = x, column = y;
        const float *near = sweep->surface_m[row] + column, *far = sweep->surface_m[row + 1] + column;
        p.z -= mix(mix(near[0], near[1], y - column), mix(far[0], far[1], y - column), x - row);
        flat[i] = p;
        if (i < sweep->count) continue;
        const float *up = sweep->level_from_cloud[2], rise = painting::RETURN_HEIGHT_M - p.z;
        points[i] = {points[i].x + rise * up[0], points[i].y + rise * up[1], points[i].z + rise * up[2]};
    }
}

// Sums and maxima of the painted points, into a grid of zeros.
KERNEL fill_pillars(const Sweep* sweep, const Point* points, const Point* flat, const Camera* cameras, int views,
                    const ImageBox* image_boxes, int peaks, int side, int channels, float* grid) {
    using namespace pillars;
    FOR_EACH(i, sweep->total) {
        float x = flat[i].x / pillars::CELL_M, y = flat[i].y / pillars::CELL_M, z = flat[i].z;
        int half = side / 2;
        if (!(-half <= x && x < half && -half <= y && y < half && LOWEST_M < z && z < HIGHEST_M)) continue;
        float* pillar = grid + (((int)floorf(x) + half) * side + (int)floorf(y) + half) * channels;
        float paint[1 + layouts::CLASSES] = {};
        for (int n = 0; n < views; n++) paint_point(cameras[n], image_boxes + n * peaks, points[i], paint);

        if (i >= sweep->count) {
            atomicAdd(pillar + RADAR_COUNT, 1.0f);
            raise_to(pillar + RADAR_TOP, z - LOWEST_M);
            raise_to(pillar + RADAR_BOTTOM, HIGHEST_M - z);
            for (int k = 0; k <= layouts::CLASSES; k++) raise_to(pillar + RADAR_PAINT + k, paint[k] * (k ? 2 : 1));
            continue;
        }
        atomicAdd(pillar + COUNT, 1.0f);
        raise_to(pillar + TOP, z - LOWEST_M);
        raise_to(pillar + BOTTOM, HIGHEST_M - z);
        float level = clamp(z / SLICE_M, 0, SLICES - 1.001f);
        int below = level;
        raise_to(pillar + below, below + 1 - level);
        raise_to(pillar + below + 1, level - below);
        raise_to(pillar + PAINT, paint[0]);
        if (z > STANDING_M) {
            float dx = x - floorf(x), dy = y - floorf(y), reach[] = {dx, 1 - dx, dy, 1 - dy};
            atomicAdd(pillar + STANDING, 1.0f);
            atomicAdd(pillar + MEAN_X, 2 * dx - 1);
            atomicAdd(pillar + MEAN_Y, 2 * dy - 1);
            atomicAdd(pillar + SLANT, (2 * dx - 1) * (2 * dy - 1));
            for (int k = 0; k < 4; k++) raise_to(pillar + EXTENTS + k, reach[k]);
            for (int k = 1; k <= layouts::CLASSES; k++)
                if (paint[k] > 0) atomicAdd(pillar + PAINT + k, paint[k]);
        }
    }
}

__device__ void finish_heights(float& top, float& bottom) {
    top = (top + pillars::LOWEST_M) / 2, bottom = (pillars::HIGHEST_M - bottom) / 2;
}

KERNEL finish_pillars(int side, int channels, float* grid) {
    using namespace pillars;
    FOR_EACH(i, side * side) {
        float* pillar = grid + i * channels;
        bool radar = channels > RADAR_COUNT && pillar[RADAR_COUNT] > 0;
        if (pillar[COUNT] == 0 && !radar) continue;
        float ray_x = i / side + 0.5f - side / 2, ray_y = i % side + 0.5f - side / 2, distance = hypotf(ray_x, ray_y);
        pillar[RAY_X] = ray_x / distance, pillar[RAY_Y] = ray_y / distance;
        if (radar) {
            finish_heights(pillar[RADAR_TOP], pillar[RADAR_BOTTOM]);
            pillar[RADAR_COUNT] = 1 + logf(fminf(pillar[RADAR_COUNT], MAX_RETURNS)) / 2;
        }
        if (pillar[COUNT] == 0) continue;
        finish_heights(pillar[TOP], pillar[BOTTOM]);
        pillar[OCCUPIED] = 1, pillar[COUNT] = logf(fminf(pillar[COUNT], MAX_POINTS)) / 3;
        if (pillar[STANDING] == 0) continue;
        for (int k = MEAN_X; k <= SLANT; k++) pillar[k] /= pillar[STANDING];
        for (int k = 1; k <= layouts::CLASSES; k++) pillar[PAINT + k] *= 2 / pillar[STANDING];
        pillar[SLANT] = 3 * (pillar[SLANT] - pillar[MEAN_X] * pillar[MEAN_Y]);
        pillar[STANDING] = 1;
    }
}

// A marked grid has all the channels.
__device__ float& skipped(float* grid, int side, int row, int column) {
    return grid[(row * side + column) * cells::STRIDE * pillars::CHANNELS + pillars::SKIPPED];
}

KERNEL skip_all_cells(int side, float* grid) {
    int across = side / cells::STRIDE;
    FOR_EACH(i, across * across) skipped(grid, side, i / across, i % across) = 1;
}

__device__ void activate(float* grid, int side, int row, int column) {
    int across = side / cells::STRIDE;
    if (0 <= row && row < across && 0 <= column && column < across) skipped(grid, side, row, column) = 0;
}

__device__ bool stands(const float* pillar) { return pillar[pillars::STANDING] > 0 || pillar[pillars::RADAR_COUNT] > 0; }

__device__ bool near_what_stands(const float* grid, int side, int row, int column) {
    using namespace cells;
    int found = 0;
    for (int x = max(row - GROUND_CELLS, 0) * STRIDE; x < min((row + GROUND_CELLS + 1) * STRIDE, side); x++)
        for (int y = max(column - GROUND_CELLS, 0) * STRIDE; y < min((column + GROUND_CELLS + 1) * STRIDE, side); y++)
            found |= stands(grid + (x * side + y) * pillars::CHANNELS);
    return found;
}

KERNEL activate_cells(int side, float* grid) {
    using namespace pillars;
    FOR_EACH(i, side * side) {
        const float* pillar = grid + i * CHANNELS;
        bool radar = pillar[RADAR_COUNT] > 0;
        if (pillar[OCCUPIED] == 0 && !radar) continue;
        int x = i / side, y = i % side, row = x / cells::STRIDE, column = y / cells::STRIDE;
        if (stands(pillar) || near_what_stands(grid, side, row, column)) activate(grid, side, row, column);
        if (!radar && !(pillar[STANDING] > 0 && pillar[BOTTOM] < cells::OVERHEAD_M / 2)) continue;
        for (int k = 0; k < 9; k++) activate(grid, side, row + k / 3 - 1, column + k % 3 - 1);
        for (int step = 2; step <= cells::BEHIND_CELLS; step++)  // in doubles, to land in the CPU's very cell
            activate(grid, side, floor((x + 0.5) / cells::STRIDE + step * (double)pillar[RAY_X]),
                     floor((y + 0.5) / cells::STRIDE + step * (double)pillar[RAY_Y]));
    }
}
