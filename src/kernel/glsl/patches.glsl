// The shader's side of kernel/patches.h. The arguments hold `patch_arguments patches`.
#include "kernel/glsl/divisor.glsl"
#include "kernel/glsl/element.glsl"

#define PATCH_AXES(field) uvec3(args.patches.axes[0].field, args.patches.axes[1].field, args.patches.axes[2].field)

// A pixel, or a distance between two. Both fields wrap around outside the image.
struct Pixel {
    uvec3 position;
    uint offset;
};

Pixel pixel_at(uvec3 position, uint plane_offset) {
    const uvec3 offsets = position * PATCH_AXES(stride);
    return Pixel(position, plane_offset + offsets.x + offsets.y + offsets.z);
}

// The first tap of the patch at x, y and z of an image.
Pixel corner_of(uvec4 place) {
    return pixel_at(place.xyz * PATCH_AXES(step) - PATCH_AXES(padding), place.w * args.patches.batch_stride);
}

uvec4 split_index(uint index, divisor x, divisor y, divisor z) {
    const uint row = quotient(index, x), plane = quotient(row, y), rest = quotient(plane, z);
    return uvec4(index - row * x.value, row - plane * y.value, plane - rest * z.value, rest);
}

uvec4 split_place(uint place) {
    return split_index(place, args.patches.axes[0].places, args.patches.axes[1].places, args.patches.axes[2].places);
}

// The tap along x, y and z, and the channel, of an element of a patch.
uvec4 split_element(uint element) {
    return split_index(element, args.patches.axes[0].taps, args.patches.axes[1].taps, args.patches.axes[2].taps);
}

// From a patch's first tap to this one.
Pixel reach_of(uvec4 tap) {
    return pixel_at(tap.xyz * PATCH_AXES(dilation), tap.w * args.patches.channel_stride);
}

// The load is not under a branch, so that those of neighbouring taps can be in flight together.
float load_tap(uint type, Pixel corner, Pixel reach) {
    const bool is_inside = all(lessThan(corner.position + reach.position, PATCH_AXES(size)));
    const float value = load_element(type, args.patches.image + (is_inside ? corner.offset + reach.offset : 0));
    return is_inside ? value : 0;
}
