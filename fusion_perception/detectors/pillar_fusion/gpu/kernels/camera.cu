// The twin of `Framing` in camera.py.

// A pixel of the image after its blocks are averaged. The edges repeat.
__device__ float reduced(const Camera& c, const unsigned char* colour, int column, int row) {
    int left = min(max(column, 0), c.reduced[0] - 1) * c.block, top = min(max(row, 0), c.reduced[1] - 1) * c.block;
    float sum = 0;
    for (int y = top; y < top + c.block; y++)
        for (int x = left; x < left + c.block; x++)
            sum += colour[3 * ((long long)min(y, c.original[1] - 1) * c.original[0] + min(x, c.original[0] - 1))];
    return sum / (c.block * c.block);
}

// Fills a batch of (3, rows, columns) with the cameras from `first` to before `end`.
KERNEL frame_images(const Camera* cameras, int first, int end, int batch, int rows, int columns,
                    const unsigned char* pixels, float* images) {
    FOR_EACH(i, batch * 3 * rows * columns) {
        int column = i % columns, row = i / columns % rows, plane = i / (columns * rows);
        images[i] = layouts::OUTSIDE;
        if (first + plane / 3 >= end) continue;
        const Camera& c = cameras[first + plane / 3];
        if (column < c.padded[0] && row < c.padded[1]) images[i] = camera::PADDING;
        if (column >= c.resampled[0] || row >= c.resampled[1]) continue;
        const unsigned char* colour = pixels + c.first_byte + plane % 3;
        float u = (column + 0.5f) * c.reduced[0] / c.resampled[0] - 0.5f;
        float v = (row + 0.5f) * c.reduced[1] / c.resampled[1] - 0.5f;
        int x = floorf(u), y = floorf(v);
        images[i] = rintf(mix(mix(reduced(c, colour, x, y), reduced(c, colour, x + 1, y), u - x),
                              mix(reduced(c, colour, x, y + 1), reduced(c, colour, x + 1, y + 1), u - x), v - y));
    }
}

__device__ bool overlap_much(const float* a, const float* b) {
    float shared = fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), 0) * fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]), 0);
    float both = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
    return both <= 0 || shared > camera::MAX_OVERLAP * (both - shared);
}

// The best row after `last`, or -1 if none is good enough. The heights to beat are kept in variables: when they were
// read anew in the loop, NVRTC 13.0 unrolled it into code that skipped rows on an H100.
__device__ int next_peak(const float* rows, int peaks, int width, int last) {
    int best = -1;
    float ceiling = last < 0 ? 1e30f : rows[last * width + 1], highest = -1;
    for (int i = 0; i < peaks; i++) {
        float height = rows[i * width + 1];
        bool later = height < ceiling || (height == ceiling && i > last);
        if (later && height >= camera::MIN_SCORE && height > highest) best = i, highest = height;
    }
    return best;
}

// Each camera has `peaks` rows of `width` in the output, and room for as many boxes and solids.
KERNEL read_image_boxes(Camera* cameras, int first, int end, int rows, int columns, int peaks, int width,
                        const float* output, ImageBox* all_boxes, float* solids) {
    FOR_EACH(n, end - first) {
        Camera& c = cameras[first + n];
        ImageBox* kept = all_boxes + (first + n) * peaks;
        const float* own = output + n * peaks * width;
        int found = 0, across = columns / camera::STRIDE, cells = across * (rows / camera::STRIDE);
        for (int i = -1; (i = next_peak(own, peaks, width, i)) >= 0;) {
            const float *peak = own + i * width, *reach = peak + camera::REACH;
            int cell = (int)peak[0] % cells;
            float x = (cell % across + 0.5f) * camera::STRIDE, y = (cell / across + 0.5f) * camera::STRIDE;
            ImageBox box = {{x - reach[0], y - reach[1], x + reach[2], y + reach[3]}};
            float* corners = box.corners;
            for (int k = 0; k < 4; k++)
                corners[k] = clamp(corners[k] * c.original[k % 2] / c.resampled[k % 2], 0, c.original[k % 2]);
            bool hidden = false;
            for (int j = 0; j < found && !hidden; j++) hidden = overlap_much(corners, kept[j].corners);
            if (hidden) continue;

            for (int k = 0; k < layouts::CLASSES; k++) box.scores[k] = peak[camera::SCORES + k];
            for (int k = 0, more = width - camera::SOLID; k < more; k++)
                solids[((first + n) * peaks + found) * more + k] = peak[camera::SOLID + k];
            set_depth_window(c, box);
            kept[found++] = box;
        }
        c.found = found;
    }
}
