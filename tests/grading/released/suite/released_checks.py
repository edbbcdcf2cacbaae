def size(answer):
    return len(answer)


def long_enough(answer, least=3):
    return size(answer) >= least


def short(answer):
    return size(answer) < 99
