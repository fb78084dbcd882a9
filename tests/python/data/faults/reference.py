def twice(x):
    return 2 * x


wrong_shape = wrong_gradient = unwritten = overrun = ignores_strides = twice
changes_input = crashes = twice
