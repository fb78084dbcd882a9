"""The built-in library, the template's, and those of the fixtures and examples that are sound."""

from places import built

import oneop

EXAMPLES = (
    "cuda_softmax",
    "gallery",
    "kv_cache",
    "lookup",
    "lower_level",
    "rms_norm",
    "rotated_nms",
    "sign_bits",
    "temporal_shift",
)


def load_all():
    paths = [
        oneop.library_path(),
        *map(built, ("template", "features", "rows", "lanes", "derived", *EXAMPLES)),
    ]
    return list(map(oneop.load, paths))
