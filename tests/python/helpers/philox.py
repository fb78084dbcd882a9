"""Philox4x32-10 in Python's integers, as its paper gives it."""

WORD = 2**32


def block(counter, key):
    (a, b, c, d), (first_key, second_key) = counter, key
    for _ in range(10):
        first_high, first_low = divmod(0xD2511F53 * a, WORD)
        second_high, second_low = divmod(0xCD9E8D57 * c, WORD)
        a, b, c, d = second_high ^ b ^ first_key, second_low, first_high ^ d ^ second_key, first_low
        first_key, second_key = (first_key + 0x9E3779B9) % WORD, (second_key + 0xBB67AE85) % WORD
    return a, b, c, d


def _words(number):
    return number % WORD, number // WORD % WORD


def bits(seed, index, stream=0):
    return block((*_words(index % 2**64 // 4), *_words(stream)), _words(seed))[index % 4]


def uniform(seed, count):
    return [(bits(seed, index) >> 8) / 2**24 for index in range(count)]
