import torch


def softmax(x):
    return torch.softmax(x, -1)


def mirror(x, shift):
    padded = torch.nn.functional.pad(x, (0, 1), value=torch.inf)
    return (x if shift is None else x + shift).flip(-1), padded.amin(-1)
