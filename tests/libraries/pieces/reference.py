import torch

NOT_EXPORTABLE = {"chosen"}


def chosen(x, flag):
    kept = flag != 0
    missing = len(x) - int(kept.sum())
    values, flags = (torch.cat([own[kept], own.new_zeros(missing)]) for own in (x, flag))
    return values, kept.sum(), torch.where(flags == 0, -1, flags)


def narrow(x):
    return x.clamp(-448, 448).to(torch.float8_e4m3fn), x.to(torch.float8_e5m2)


def weigh(x, weight):
    return x * weight
