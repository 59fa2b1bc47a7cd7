import ophost


@ophost.kernel
def lstm_cell(gates, c, forget_bias=1.0):
    """One step of an LSTM, from its gates [B, 4H] in the order i, j, f, o, and its state [B, H]."""
    batch, size = c.shape
    assert gates.shape[0] == batch and gates.shape[1] == 4 * size, "gates must be [B, 4H]"
    new_c = output_tensor(c.shape, c.dtype)
    new_h = output_tensor(c.shape, c.dtype)
    for b in range(batch):
        for k in range(size):
            kept = c[b, k] * sigmoid(gates[b, 2 * size + k] + forget_bias)
            new_c[b, k] = kept + sigmoid(gates[b, k]) * tanh(gates[b, size + k])
            new_h[b, k] = tanh(new_c[b, k]) * sigmoid(gates[b, 3 * size + k])
    return new_c, new_h
