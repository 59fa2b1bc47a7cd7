/* What the processes agree on that run a plugin's examples, or `ophost test`.
 *
 * The builder describes a version's examples as
 *     [{op, label, inputs, outputs, attrs: {NAME: "TYPE = VALUE"}, absolute, relative}]
 * `inputs` and `outputs` map a name to its items, [{dtype, shape, values: [text or bin]}], of which
 * all but a list have one. `dtype` may be nil, and one value may stand for all. A tolerance below 0
 * leaves it to the dtype.
 *
 * A tester finds a stream socket on OPH_PARENT_FD, receives one message, replies once and exits.
 *     {address, examples, ops, tried: [{op, device}]}  ->  {} or {error}
 * `ops` is as the builder describes them. It connects to the daemon, which serves it the version on
 * trial, and runs each example on the devices that its op was tried on. */
#ifndef OPH_TESTING_H
#define OPH_TESTING_H

#define OPH_TESTER_PATH "libexec/ophost/ophost-tester"

/* Set by `ophost test` for its private daemon, whose workers then check every call. It holds the
 * path of AddressSanitizer's library, or nothing if there is none. */
#define OPH_TESTING_VARIABLE "OPHOST_TESTING"

/* Such a worker fills the outputs with this byte and its complement, by turns. */
#define OPH_POISON 0x55
/* It reports a leak when its heap has grown with this many calls in a row. */
#define OPH_LEAKING_CALLS 4

#endif
