// The twins of `Lens.project` and of painting.py.

struct Pixel { float u, v, depth_m; };

// Whether the camera sees this point of the cloud, and where.
__device__ bool project(const Camera& c, Point point, Pixel& pixel) {
    Point p = moved(c.camera_from_cloud, point);
    float across = hypotf(p.x, p.y), angle = atan2f(across, p.z), distance = hypotf(across, p.z), u, v;
    if (!(angle < c.widest_angle && distance > camera_model::MIN_RANGE_M)) return false;
    const float* k = c.k;
    if (c.fisheye) {
        float s = angle * angle, radius = angle * (1 + s * (k[0] + s * (k[1] + s * (k[2] + s * k[3]))));
        float scale = across > 0 ? radius / across : 0;
        u = p.x * scale, v = p.y * scale;
    } else {
        float a = p.x / p.z, b = p.y / p.z, s = a * a + b * b;
        float scale = (1 + s * (k[0] + s * (k[1] + s * k[4]))) / (1 + s * (k[5] + s * (k[6] + s * k[7])));
        u = a * scale + 2 * k[2] * a * b + k[3] * (3 * a * a + b * b);
        v = b * scale + 2 * k[3] * a * b + k[2] * (a * a + 3 * b * b);
    }
    u = u * c.focal[0] + c.centre[0], v = v * c.focal[1] + c.centre[1];
    pixel = {u, v, c.fisheye ? distance : p.z};
    return 0 <= u && u < c.size[0] && 0 <= v && v < c.size[1];
}

__device__ bool inside(const ImageBox& box, Pixel p) {
    return box.corners[0] <= p.u && p.u <= box.corners[2] && box.corners[1] <= p.v && p.v <= box.corners[3];
}

__device__ void set_depth_window(const Camera& c, ImageBox& box) {
    const float* typical = heads::TYPICAL_SIZE_M[best_class(box.scores)];
    float top = box.corners[1], bottom = box.corners[3], expected_m = typical[2] * c.focal[1] / fmaxf(bottom - top, 1);
    bool cut_off = top < painting::EDGE * c.size[1] || bottom > (1 - painting::EDGE) * c.size[1];
    box.near_m = cut_off ? painting::CUT_OFF_NEAR_M : painting::NEAR_FACTOR * expected_m;
    box.far_m = painting::FAR_FACTOR * expected_m + painting::FAR_LENGTHS * typical[0];
}

// Into zeros: for each box, a histogram of the depths in its middle.
KERNEL count_depths(const Sweep* sweep, const Point* points, const Camera* cameras, int views,
                    const ImageBox* all_boxes, int peaks, int* histograms) {
    using namespace painting;
    FOR_EACH(i, sweep->count) for (int n = 0; n < views; n++) {
        Pixel p;
        if (!project(cameras[n], points[i], p)) continue;
        int owner = -1;
        for (int j = n * peaks; j < n * peaks + cameras[n].found; j++) {
            const ImageBox& box = all_boxes[j];
            bool fits = inside(box, p) && box.near_m <= p.depth_m && p.depth_m < box.far_m;
            if (fits && (owner < 0 || box.corners[3] > all_boxes[owner].corners[3])) owner = j;
        }
        if (owner < 0) continue;
        const ImageBox& box = all_boxes[owner];
        float left = box.corners[0], top = box.corners[1], right = box.corners[2], bottom = box.corners[3];
        int bin = clamp((p.depth_m - box.near_m) / (box.far_m - box.near_m) * DEPTH_BINS, 0, DEPTH_BINS - 1);
        if (fabsf(2 * p.u - left - right) < MIDDLE * (right - left) &&
            fabsf(2 * p.v - top - bottom) < MIDDLE * (bottom - top))
            atomicAdd(histograms + owner * DEPTH_BINS + bin, 1);
    }
}

KERNEL find_backs(const Camera* cameras, int views, ImageBox* all_boxes, int peaks, const int* histograms) {
    using namespace painting;
    FOR_EACH(j, views * peaks) {
        if (j % peaks >= cameras[j / peaks].found) continue;
        ImageBox& box = all_boxes[j];
        int total = 0, median = 0;
        for (int bin = 0; bin < DEPTH_BINS; bin++) total += histograms[j * DEPTH_BINS + bin];
        for (int below = 0; 2 * below < total;) below += histograms[j * DEPTH_BINS + median++];
        float surface_m = mix(box.near_m, box.far_m, (float)median / DEPTH_BINS);
        box.back_m = total < MIN_SURFACE_POINTS ? 1e30f : surface_m + heads::TYPICAL_SIZE_M[best_class(box.scores)][0];
    }
}

// Raises `paint` to what one camera says of a point of the cloud.
__device__ void paint_point(const Camera& c, const ImageBox* found, Point point, float* paint) {
    Pixel p;
    if (!project(c, point, p)) return;
    paint[0] = 1;
    for (int j = 0; j < c.found; j++) {
        const ImageBox& box = found[j];
        if (!(inside(box, p) && p.depth_m < box.back_m)) continue;
        float weight = 1 - fmaxf(0, fmaxf(1 - p.depth_m / box.near_m, p.depth_m / box.far_m - 1)) / painting::FADE;
        for (int k = 0; k < layouts::CLASSES; k++) paint[1 + k] = fmaxf(paint[1 + k], weight * box.scores[k]);
    }
}
