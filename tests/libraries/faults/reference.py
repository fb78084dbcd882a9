def twice(x):
    return 2 * x


def wrong_in_part(x, z):
    return 2 * x + z


def bad_reference(x):
    return 2 * x + 0 * x[0]


wrong_shape = wrong_gradient = unwritten = overrun = ignores_strides = twice
changes_input = crashes = twice
