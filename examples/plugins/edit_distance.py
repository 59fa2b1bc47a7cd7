import ophost


def distance(texts, which, length, query):
    row = allocate((len(query) + 1,), "int32")
    for j in range(len(query) + 1):
        row[j] = j
    for i in range(length):
        diagonal = row[0]
        row[0] = i + 1
        for j in range(len(query)):
            replaced = diagonal if texts[which, i] == query[j] else diagonal + 1
            diagonal = row[j + 1]
            row[j + 1] = min(replaced, diagonal + 1, row[j] + 1)
    return row[-1]


@ophost.kernel
def edit_distance(texts, lengths, query):
    """The Levenshtein distance from the query to each row of texts, up to that row's length."""
    distances = output_tensor((len(texts),), "int32")
    for which in range(len(texts)):
        distances[which] = distance(texts, which, lengths[which], query)
    return distances
